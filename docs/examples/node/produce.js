// produce.js <order> <delay>: closes the order after the delay, such as 30m.
import { Redis } from "ioredis";
import { getQueueKey } from "./worker.js";

const [order, delay] = process.argv.slice(2);
const redis = new Redis(process.env.REDIS_URL ?? "redis://127.0.0.1");
const key = getQueueKey(redis, "orders");
const payload = JSON.stringify({ order: Number(order) });
console.log(await redis.call("DQ.PUSH", key, payload, "ID", `order:${order}`, "DELAY", delay));
await redis.quit();
