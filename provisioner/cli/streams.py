"""Standard output and error that raise nothing, whatever becomes of the terminal or the pipe."""

import contextlib
import errno
import io
import os
import queue
import select
import sys
import threading
from collections.abc import Iterator
from typing import Any, TextIO

# How much output is queued for a stalled reader. The rest goes only to the log.
MOST_WAITING = 32 << 20
READER_LEFT = (errno.EPIPE, errno.EIO, errno.ECONNRESET)


class _Backlog:
    """Output that waits for its reader. Both streams share one, which keeps their order."""

    def __init__(self) -> None:
        self.items: queue.Queue[tuple[_Stream, bytes] | None] = queue.Queue()
        self.size = 0
        self.lock = threading.Lock()

    def add(self, stream: "_Stream", data: bytes) -> None:
        with self.lock:
            if self.size < MOST_WAITING:
                self.size += len(data)
                self.items.put((stream, data))

    def serve(self) -> None:
        while item := self.items.get():
            item[0].deliver(item[1])
            with self.lock:
                self.size -= len(item[1])


class _Stream(io.RawIOBase):
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.failure: OSError | None = None
        self.backlog: _Backlog | None = None
        self.spare: int | None = None
        """Where the rest goes after a failure."""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.descriptor

    def isatty(self) -> bool:
        return os.isatty(self.descriptor)

    def write(self, data: Any) -> int:
        content = bytes(data)
        if backlog := self.backlog:
            backlog.add(self, content)
        else:
            self.deliver(content)
        return len(content)

    def deliver(self, data: bytes) -> None:
        if self.failure is None:
            try:
                return _write_all(self.descriptor, data)
            except OSError as failure:
                self.failure = failure
        if self.spare is not None:
            with contextlib.suppress(OSError):
                _write_all(self.spare, data)
        return None


_OUTPUT, _ERRORS = _Stream(1), _Stream(2)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def guard() -> None:
    """Replace sys.stdout and sys.stderr with these streams."""
    # The log or a socket would otherwise take the number of a stream that was closed.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _ERRORS.descriptor:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout, sys.stderr = _as_text(_OUTPUT, sys.stdout), _as_text(_ERRORS, sys.stderr)


def _as_text(stream: _Stream, own: TextIO | None) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(stream),
        encoding=own.encoding if own else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )


def lost_output() -> str | None:
    """Why standard output is incomplete, unless its reader has left and wants no more."""
    sys.stdout.flush()
    failure = _OUTPUT.failure
    return failure.strerror if failure and failure.errno not in READER_LEFT else None


def open_terminal() -> int | None:
    """A descriptor that writes to the operator's terminal, if standard input is one."""
    if not os.isatty(0):
        return None
    try:
        return os.open("/dev/tty", os.O_WRONLY)
    except OSError:  # as under setsid
        return os.dup(0)


def fall_back_to_terminal() -> None:
    """If the output's pipe breaks, write to the terminal.

    Ctrl-C ends `tee` too, and an operator who then sees nothing presses it again.
    """
    if _ERRORS.spare is None:
        _OUTPUT.spare = _ERRORS.spare = open_terminal()


@contextlib.contextmanager
def without_waiting() -> Iterator[None]:
    """Queue output until the block ends, if a pager or a frozen terminal does not read it."""
    backlog = _OUTPUT.backlog = _ERRORS.backlog = _Backlog()
    writer = threading.Thread(target=backlog.serve, daemon=True)
    writer.start()
    try:
        yield
    finally:
        _OUTPUT.backlog = _ERRORS.backlog = None
        backlog.items.put(None)
        writer.join()
