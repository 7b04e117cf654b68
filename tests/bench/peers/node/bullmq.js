// Drives BullMQ as its docs advise for speed: bulk adds, high concurrency, completed jobs removed.
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import { concurrency, connection, payload, serve } from "./serve.js";

const queue = new Queue("q", { connection });
/** @type {Promise<unknown>} */
let closing = Promise.resolve();
const now = () => performance.timeOrigin + performance.now();

/** @param {number[]} delays */
async function push(delays) {
  await closing;
  for (let start = 0; start < delays.length; start += 1000) {
    const batch = delays.slice(start, start + 1000);
    await queue.addBulk(batch.map((delay) => ({ name: "j", data: payload, opts: { delay } })));
  }
  return [];
}

/**
 * @param {number} count
 * @param {number} tasks
 * @param {number} delay
 */
async function pushEach(count, tasks, delay) {
  await closing;
  const task = async () => {
    while (count-- > 0) await queue.add("j", payload, { delay });
  };
  await Promise.all(Array.from({ length: tasks }, task));
  return [];
}

/**
 * Returns how late each job was, in microseconds.
 * @param {number} count
 * @param {"Empty" | "Slow" | "FailsOnce"} handler
 */
async function drain(count, slots = concurrency, handler = "Empty") {
  /** @type {number[]} */
  const lateness = [];
  /** @type {(job: import("bullmq").Job) => Promise<void>} */
  const handle = async (job) => {
    lateness.push(Math.round((now() - job.timestamp - (job.opts.delay ?? 0)) * 1000));
    if (handler === "Slow") await sleep(5);
    if (handler === "FailsOnce" && job.attemptsMade === 0) {
      // Set here, so that no other measure pays for the option.
      job.opts.attempts = 2;
      throw new Error("on purpose");
    }
  };
  const worker = new Worker("q", handle, { connection, concurrency: slots, removeOnComplete: { count: 0 } });
  await new Promise((done) => worker.on("completed", () => --count || done(null)));
  // Closing can take a second, which is not part of the work.
  closing = worker.close();
  return lateness;
}

/**
 * Pushes at an even rate to a worker that is already waiting.
 * @param {number[]} delays
 * @param {number} perSecond
 */
async function flow(delays, perSecond) {
  await closing;
  const drained = drain(delays.length);
  await sleep(200);
  for (let sent = 0, start = now(); sent < delays.length; await sleep(1)) {
    const batch = delays.slice(sent, Math.floor(((now() - start) * perSecond) / 1000));
    await push(batch);
    sent += batch.length;
  }
  return drained;
}

await queue.waitUntilReady();
await serve({ push, pushEach, drain, flow, settle: () => closing.then(() => []) });
await closing;
await queue.close();
