"""produce_partitioned.py <order> <delay>: the same push, to a queue on a cluster."""

import json
import os
import sys
import zlib

import redis

# As the queue was created, with: dq config orders partitions 16
PARTITION_COUNT = 16

order, delay = int(sys.argv[1]), sys.argv[2]
# Any node of the cluster.
url = os.environ.get("REDIS_URL", "redis://127.0.0.1").replace("+cluster:", ":", 1)
client = redis.RedisCluster.from_url(url)
job_id, payload = f"order:{order}", json.dumps({"order": order})
# For a job that has a group, hash the group instead.
key = f"orders:p{zlib.crc32(job_id.encode()) % PARTITION_COUNT}"
command = ("DQ.PUSH", key, payload, "ID", job_id, "DELAY", delay)
print(client.execute_command(*command))  # type: ignore[no-untyped-call]
