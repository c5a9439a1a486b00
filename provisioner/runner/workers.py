"""Threads in the place of Ansible's forked workers, with the same limits on a remote call."""

import contextlib
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from provisioner import turns
from provisioner.ansible_ext import internals

T = TypeVar("T")
TICK, LONGEST_STOP = 0.1, 2
# Each line has the process groups of the moment. The input ends even if the command is killed.
REAPER = 'while read -r line; do last=$line; done; [ -z "$last" ] || kill -s KILL -- $last'


class Stopped(BaseException):
    """Not an Exception, which the connection plugin would answer with a retry."""


@dataclass
class _Call:
    thread: int
    deadline: float
    most_read: int
    processes: list[subprocess.Popen[Any]] = field(default_factory=list)
    ending: type[BaseException] | None = None

    def end(self, ending: type[BaseException]) -> None:
        self.ending = self.ending or ending
        for process in self.processes:
            if process.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)


class Workers:
    def __init__(self, most: int, is_stopping: Callable[[], bool]) -> None:
        self._most, self._is_stopping = most, is_stopping
        self._calls: dict[int, _Call] = {}
        self._threads: list[threading.Thread] = []
        self._has_stopped = False
        self._reaper = subprocess.Popen(
            ["/bin/sh", "-c", REAPER],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._telling = threading.Lock()

    def _tell_reaper(self) -> None:
        assert self._reaper.stdin is not None
        with self._telling, contextlib.suppress(OSError, ValueError):
            started = (each for call in list(self._calls.values()) for each in call.processes)
            groups = (f"-{each.pid}" for each in started if each.returncode is None)
            self._reaper.stdin.write(" ".join(groups).encode() + b"\n")

    def run(self, jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
        """Yields each job's result as it comes. The caller has the turn. Raises Stopped."""
        done: queue.SimpleQueue[T | BaseException] = queue.SimpleQueue()

        def work(job: Callable[[], T]) -> None:
            try:
                with turns.turn():
                    if not self._has_stopped:
                        done.put(job())
            except BaseException as failure:
                done.put(failure)

        pending, running, looked = iter(jobs), 0, time.monotonic()
        while True:
            if self._is_stopping():
                raise Stopped
            if running < self._most and (job := next(pending, None)):
                self._threads.append(threading.Thread(target=work, args=(job,), daemon=True))
                self._threads[-1].start()
                running += 1
                continue
            if not running:
                return
            try:
                with turns.waiting():
                    result = done.get(timeout=TICK)
            except queue.Empty:
                pass
            else:
                if isinstance(result, BaseException):
                    raise result
                running -= 1
                yield result
            if time.monotonic() - looked >= TICK:
                looked = time.monotonic()
                self._end_overdue()

    def _end_overdue(self) -> None:
        for call in list(self._calls.values()):
            if time.monotonic() > call.deadline:
                call.end(internals.Expired)
            elif internals.bytes_read(call.thread) > call.most_read:
                call.end(internals.OutputLimitExceeded)

    def stop(self) -> None:
        """End every call, and allow no more."""
        self._has_stopped = True
        for call in list(self._calls.values()):
            call.end(Stopped)
        end = time.monotonic() + LONGEST_STOP
        with turns.waiting():
            for thread in self._threads:
                thread.join(max(end - time.monotonic(), 0))
        self._reaper.communicate()

    @contextlib.contextmanager
    def limits(self, seconds: int) -> Iterator[None]:
        """As `internals.worker_limits`, which needs a process of its own."""
        if self._has_stopped:
            raise Stopped
        thread = threading.get_native_id()
        call = _Call(thread, time.monotonic() + seconds, internals.most_read(thread))
        self._calls[thread] = call
        try:
            with turns.waiting():
                try:
                    yield
                finally:
                    self._tell_reaper()
        finally:
            del self._calls[thread]
            if call.ending:
                raise call.ending

    def start(self, *arguments: Any, **how: Any) -> subprocess.Popen[Any]:
        """`subprocess.Popen` for the connection. Like a worker's ssh, this has no terminal."""
        call = self._calls[threading.get_native_id()]
        if not call.ending:
            how["start_new_session"] = True
            call.processes.append(subprocess.Popen(*arguments, **how))
            self._tell_reaper()
        if call.ending:
            call.end(call.ending)
            raise call.ending
        return call.processes[-1]
