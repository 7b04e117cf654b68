"""produce.py <order> <delay>: closes the order after the delay, such as 30m."""

import json
import os
import sys

import redis

order, delay = int(sys.argv[1]), sys.argv[2]
client = redis.Redis.from_url(os.environ.get("REDIS_URL", "redis://127.0.0.1"))
payload = json.dumps({"order": order})
command = ("DQ.PUSH", "orders", payload, "ID", f"order:{order}", "DELAY", delay)
print(client.execute_command(*command))  # type: ignore[no-untyped-call]
