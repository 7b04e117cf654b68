// A DQ consumer to copy into your project. It runs one job at a time.
import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { Redis } from "ioredis";

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {Buffer} payload
 * @property {number} attempt
 * @property {AbortSignal} lost Aborts once the job is no longer yours. A long handler should then return.
 */
/** @typedef {[id: Buffer, payload: Buffer, receipt: Buffer, attempt: number]} Delivery */

const BLOCK_MS = 5000;

/**
 * Throws if trying again cannot help.
 * @param {unknown} error
 */
function throwIfFatal(error) {
  if (/\b(MOVED|ASK) \d| partitions: /.test(String(error))) {
    throw new Error("for a cluster or partitions, use dq work", { cause: error });
  }
  if (/WRONGPASS|NOAUTH|NOPERM|WRONGTYPE|unknown command/.test(String(error))) throw error;
}

/**
 * The key of `queue`, for any DQ command. ioredis adds its `keyPrefix` only to commands that it knows.
 * @param {Redis} redis
 * @param {string} queue
 */
export const getQueueKey = (redis, queue) => (redis.options.keyPrefix ?? "") + queue;

export class Worker {
  // Containers can share a host name and a process id.
  #name = `${hostname()}:${process.pid}:${randomBytes(4).toString("hex")}`;
  #isStopping = false;
  #queue;
  #handler;
  #leaseMs;
  #redis;
  #blocking;

  /**
   * @param {string} url
   * @param {string} queue
   * @param {(job: Job) => Promise<void>} handler
   */
  constructor(url, queue, handler, leaseMs = 30_000) {
    this.#handler = handler;
    this.#leaseMs = leaseMs;
    this.#redis = new Redis(url, {
      // Longer than BLOCK, or a quiet queue looks like a dead server.
      socketTimeout: BLOCK_MS + 5000,
      // A command fails soon in an outage, and the worker decides whether to try again.
      maxRetriesPerRequest: 0,
      retryStrategy: () => 500,
    });
    this.#queue = getQueueKey(this.#redis, queue);
    // A blocked pop holds up its connection, so it has one of its own.
    this.#blocking = this.#redis.duplicate();
    for (const connection of [this.#redis, this.#blocking]) {
      connection.on("error", (error) => console.warn(`Redis failed: ${error}`));
    }
  }

  /** Resolves after SIGTERM or Ctrl-C, once the running job has finished. */
  async run() {
    const stop = () => (this.#isStopping = true);
    process.on("SIGTERM", stop).on("SIGINT", stop);
    // Closing the pop's socket could drop a job that is on its way, so this ends its wait instead.
    using _unblocking = setInterval(() => {
      if (this.#isStopping) this.#redis.call("DQ.UNBLOCK", this.#queue, this.#name).catch(() => {});
    }, 100);
    try {
      while (!this.#isStopping) await this.#workOnce();
    } finally {
      process.off("SIGTERM", stop).off("SIGINT", stop);
      this.#redis.disconnect();
      this.#blocking.disconnect();
    }
  }

  async #workOnce() {
    try {
      const options = ["BLOCK", BLOCK_MS, "NAME", this.#name, "LEASE", this.#leaseMs];
      const reply = await this.#blocking.callBuffer("DQ.POP", this.#queue, ...options);
      for (const delivery of /** @type {Delivery[] | null} */ (reply) ?? []) await this.#handle(delivery);
    } catch (error) {
      throwIfFatal(error);
      console.warn(`Redis failed: ${error}`);
      await sleep(1000);
    }
  }

  /** @param {Delivery} delivery */
  async #handle([id, payload, receipt, attempt]) {
    const lost = new AbortController();
    const job = { id: String(id), payload, attempt, lost: lost.signal };
    const label = `job ${JSON.stringify(job.id)}`;
    let failure;
    try {
      // A little before the lease would end, so that the handler can stop in time.
      using expiry = setTimeout(() => lost.abort(), 0.8 * this.#leaseMs);
      using _renewing = setInterval(() => {
        this.#confirms("DQ.EXTEND", this.#leaseMs, receipt).then(
          (isHeld) => (isHeld ? expiry.refresh() : lost.abort()),
          (error) => console.warn(`${label} was not renewed: ${error}`),
        );
      }, this.#leaseMs / 4);
      await this.#handler(job);
    } catch (error) {
      failure = inspect(error);
      console.warn(`${label} failed: ${failure}`);
    }
    // A handler that saw `lost` may have left its work unfinished.
    const wasHeld =
      failure === undefined
        ? !lost.signal.aborted && (await this.#settle(label, "DQ.ACK", receipt))
        : await this.#settle(label, "DQ.NACK", receipt, "ERROR", failure);
    if (!wasHeld) console.warn(`${label} was no longer ours: cancelled, or run again`);
  }

  /**
   * Whether the receipt still worked. It waits out an outage for one lease.
   * @param {string} label
   * @param {string} command
   * @param {(string | Buffer)[]} args
   */
  async #settle(label, command, ...args) {
    const deadline = performance.now() + this.#leaseMs;
    for (;;) {
      try {
        return await this.#confirms(command, ...args);
      } catch (error) {
        throwIfFatal(error);
        // The job then comes back when its lease ends.
        if (performance.now() > deadline) throw error;
        console.warn(`${label} is not settled yet: ${error}`);
        await sleep(1000);
      }
    }
  }

  /**
   * Whether the command's receipt still worked.
   * @param {string} command
   * @param {(string | number | Buffer)[]} args
   */
  async #confirms(command, ...args) {
    const reply = await this.#redis.call(command, this.#queue, ...args);
    return Boolean(Array.isArray(reply) ? reply[0] : reply);
  }
}
