"""A running command's three streams, over Fabric or from a program on this machine."""

import contextlib
import os
import selectors
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import fabric
from paramiko import SSHException

PIECE = 1 << 16
TIMEOUT = 30


class Streams(Protocol):
    def send(self, data: bytes) -> None: ...

    def end_input(self) -> None: ...

    def read(self, seconds: float) -> tuple[bytes, bytes] | None:
        """What has come on its output and its errors. None once no more can come."""

    def close(self) -> None: ...


Channel = Callable[[str], Streams]
"""Starts a command. Raises OSError."""


class FabricStreams:
    """Connection.run would keep all output, and its timeout leaves the command running."""

    def __init__(self, connection: fabric.Connection, command: str) -> None:
        if not connection.is_connected:  # Fabric would log in anew, on a socket that is closed
            raise ConnectionError("the connection has closed")
        # Paramiko waits for ever for these answers.
        watchdog = threading.Timer(TIMEOUT, connection.transport.close)
        watchdog.start()
        try:
            self.channel = connection.create_session()
            self.channel.exec_command(command)
        except (SSHException, EOFError) as failure:
            raise ConnectionError(str(failure) or "the connection has closed") from None
        finally:
            watchdog.cancel()
        self.channel.settimeout(TIMEOUT)
        self.selector = selectors.PollSelector()
        self.selector.register(self.channel, selectors.EVENT_READ)

    def send(self, data: bytes) -> None:
        with contextlib.suppress(OSError, EOFError):  # reading shows what became of it
            self.channel.sendall(data)

    def end_input(self) -> None:
        with contextlib.suppress(OSError, EOFError):
            self.channel.shutdown_write()

    def read(self, seconds: float) -> tuple[bytes, bytes] | None:
        channel = self.channel
        if not (channel.recv_ready() or channel.recv_stderr_ready()):
            self.selector.select(seconds)
        ended = channel.eof_received or channel.closed
        try:
            output = channel.recv(PIECE) if channel.recv_ready() else b""
            errors = channel.recv_stderr(PIECE) if channel.recv_stderr_ready() else b""
        except (OSError, EOFError):
            return None
        return None if ended and not (output or errors) else (output, errors)

    def close(self) -> None:
        with contextlib.suppress(OSError, EOFError):
            self.channel.close()


class ProgramStreams:
    def __init__(
        self, program: Sequence[str], environment: Mapping[str, str] | None, command: str
    ) -> None:
        argv, pipe = (*program, command), subprocess.PIPE
        # In a session of its own, neither ssh nor sudo finds a terminal to ask on.
        self.process = process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
        assert process.stdin and process.stdout and process.stderr
        self.input, self.outputs = process.stdin, (process.stdout, process.stderr)
        self.selector = selectors.PollSelector()
        for number, stream in enumerate(self.outputs):
            self.selector.register(stream, selectors.EVENT_READ, number)

    def send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            self.input.write(data)
            self.input.flush()

    def end_input(self) -> None:
        with contextlib.suppress(OSError):
            self.input.close()

    def read(self, seconds: float) -> tuple[bytes, bytes] | None:
        if not self.selector.get_map():
            return None
        pieces = [b"", b""]
        for key, _ in self.selector.select(seconds):
            pieces[key.data] = os.read(key.fd, PIECE)
            if not pieces[key.data]:
                self.selector.unregister(key.fileobj)
        return pieces[0], pieces[1]

    def close(self) -> None:
        self.end_input()
        for stream in self.outputs:
            stream.close()
        try:
            self.process.wait(1)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):  # sudo is not ours to end
                self.process.terminate()
