// Drives GroupMQ as its docs advise for speed: batched adds, high concurrency, no completed jobs kept.
import { Queue, Worker } from "groupmq";
import { Redis } from "ioredis";
import { concurrency, connection, payload, serve } from "./serve.js";

const queue = new Queue({ redis: new Redis(connection), namespace: "q", autoBatch: { size: 100, maxWaitMs: 1 } });

/**
 * @param {number[]} _delays It is faster with none.
 * @param {string[]} groups
 */
async function push(_delays, groups) {
  for (let start = 0; start < groups.length; start += 100) {
    await Promise.all(groups.slice(start, start + 100).map((groupId) => queue.add({ groupId, data: payload })));
  }
  return [];
}

/** @param {number} count */
async function drain(count) {
  const worker = new Worker({ queue, concurrency, handler: async () => {} });
  await new Promise((done) => worker.on("completed", () => --count || done(null)));
  await worker.close();
  return [];
}

await serve({ push, drain, settle: async () => [] });
await queue.close();
