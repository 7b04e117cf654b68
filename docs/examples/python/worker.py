"""A DQ consumer to copy into your project. It runs one job at a time."""

import logging
import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import redis

BLOCK_SECONDS = 5
log = logging.getLogger(__name__)


def raise_if_fatal(error: redis.RedisError) -> None:
    """Raises if trying again cannot help."""
    # MovedError is an AskError.
    if isinstance(error, redis.exceptions.AskError) or " partitions: " in str(error):
        raise RuntimeError("for a cluster or partitions, use dq work") from error
    denials = (redis.AuthenticationError, redis.exceptions.NoPermissionError)
    mistakes = ("unknown command", "WRONGTYPE")
    if isinstance(error, denials) or str(error).startswith(mistakes):
        raise error


@dataclass
class Job:
    id: bytes
    payload: bytes
    receipt: bytes
    attempt: int
    # Set once the job is no longer yours. A long handler should check it, and return.
    lost: threading.Event = field(default_factory=threading.Event)


class Worker:
    def __init__(
        self,
        url: str,
        queue: str,
        handler: Callable[[Job], object],
        lease_ms: int = 30_000,
    ) -> None:
        # Longer than BLOCK, or a quiet queue looks like a dead server. The client
        # has a pool, so a blocked pop holds up no other command.
        client = redis.Redis.from_url(url, socket_timeout=BLOCK_SECONDS + 5)
        self.call: Callable[..., Any] = client.execute_command
        self.queue = queue
        self.handler = handler
        self.lease_ms = lease_ms
        # Containers can share a host name and a process id.
        self.name = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex[:8]}"
        self.stopping = threading.Event()

    def run(self) -> None:
        """Returns after SIGTERM or Ctrl-C, once the running job has finished."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stopping.set())
        ended = threading.Event()
        threading.Thread(target=self.unblock, args=[ended], daemon=True).start()
        while not self.stopping.is_set():
            try:
                if job := self.pop():
                    self.handle(job)
            except redis.RedisError as error:
                raise_if_fatal(error)
                log.warning("Redis failed: %s", error)
                time.sleep(1)
        ended.set()

    def pop(self) -> Job | None:
        wait = ("BLOCK", f"{BLOCK_SECONDS}s", "NAME", self.name)
        jobs = self.call("DQ.POP", self.queue, *wait, "LEASE", self.lease_ms)
        return Job(*jobs[0][:4]) if jobs else None

    def handle(self, job: Job) -> None:
        try:
            with self.renewing(job):
                result = self.handler(job)
        except Exception as error:
            log.exception("job %r failed", job.id)
            held = self.settle(job, "DQ.NACK", "ERROR", repr(error))
        else:
            if isinstance(result, (Awaitable, Generator, AsyncGenerator)):
                # Its body has not run.
                self.settle(job, "DQ.NACK", "RELEASE")
                raise TypeError(
                    f"the handler returned {result!r} instead of running it:"
                    " wrap an async handler in asyncio.run"
                )
            # A handler that saw `lost` may have left its work unfinished.
            held = not job.lost.is_set() and self.settle(job, "DQ.ACK")
        if not held:
            log.warning("job %r was no longer ours: cancelled, or run again", job.id)

    def settle(self, job: Job, command: str, *options: str) -> bool:
        """Whether the receipt still worked. It waits out an outage for one lease."""
        deadline = time.monotonic() + self.lease_ms / 1000
        while True:
            try:
                reply = self.call(command, self.queue, job.receipt, *options)
            except redis.RedisError as error:
                raise_if_fatal(error)
                if time.monotonic() > deadline:
                    # The job comes back when its lease ends.
                    raise
                log.warning("job %r is not settled yet: %s", job.id, error)
                time.sleep(1)
            else:
                return reply not in (None, [0])

    @contextmanager
    def renewing(self, job: Job) -> Iterator[None]:
        finished = threading.Event()
        renewed = threading.Event()

        def renew() -> None:
            extend = ("DQ.EXTEND", self.queue, self.lease_ms, job.receipt)
            while not finished.wait(self.lease_ms / 4000) and not job.lost.is_set():
                try:
                    (renewed if self.call(*extend) == [1] else job.lost).set()
                except redis.RedisError as error:
                    log.warning("job %r was not renewed: %s", job.id, error)

        def watch() -> None:
            # A little before the lease would end, so that the handler can stop in time.
            while renewed.wait(0.8 * self.lease_ms / 1000) and not finished.is_set():
                renewed.clear()
            if not finished.is_set():
                job.lost.set()

        for task in (renew, watch):
            threading.Thread(target=task, daemon=True).start()
        try:
            yield
        finally:
            finished.set()
            # Ends the watcher's wait.
            renewed.set()

    def unblock(self, ended: threading.Event) -> None:
        """Ends the pop's wait. Closing its socket could drop a job that is on its way."""
        self.stopping.wait()
        # The pop may not have reached the server yet, so this goes on until the end.
        while not ended.wait(0.1):
            with suppress(redis.RedisError):
                self.call("DQ.UNBLOCK", self.queue, self.name)
