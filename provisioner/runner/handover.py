"""The two ends of `standby`: the stub that ansible-runner starts, and the waiting process.

A script, with few imports at the top, because the stub's start adds to every run's time.
"""

import contextlib
import fcntl
import gc
import importlib
import marshal
import os
import select
import signal
import socket
import sys

# Ansible itself reads the environment as it is imported, so only what it needs can come early.
EARLY = (
    "provisioner.stages.plan",
    "provisioner.stages.saved",
    "provisioner.stages.diagnosis",
    "provisioner.stages.fetch",
    "provisioner.stages.lock",
    "provisioner.stages.task_variables",
    "provisioner.stages.detached",
    "jinja2.nativetypes",
    "jinja2.sandbox",
    "cryptography.hazmat.primitives.serialization",
    "multiprocessing.queues",
    "argparse",
    "configparser",
    "logging.handlers",
)
TAKEN = b"!"


def stub(address: str, argv: list[str]) -> None:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(marshal.dumps((argv, dict(os.environ), os.getcwd())))
        if connection.recv(1) == TAKEN:
            connection.recv(1)  # until it ends
            return
    os.execv(sys.executable, [sys.executable, *argv])


def wait(listener: socket.socket) -> None:
    gc.disable()
    for name in EARLY:
        importlib.import_module(name)
    importlib.import_module("provisioner.stages.preload").preload()
    if sys.stdin in select.select([listener, sys.stdin], [], [])[0]:
        return
    connection = listener.accept()[0]
    listener.close()
    for number, given in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(given, number)
        os.close(given)
    with connection.makefile("rb") as message:
        sys.argv, environment, folder = marshal.load(message)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    _die_with(connection)
    connection.sendall(TAKEN)
    _run_playbook()


def _die_with(connection: socket.socket) -> None:
    """Be killed when the stub ends. It sends nothing more, so the next event is its close."""
    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(connection, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)


def _run_playbook() -> None:
    # The streams were opened before they were a terminal.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    main = importlib.import_module("ansible.cli.playbook").main
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    main()


if __name__ == "__main__":
    if sys.argv[1] == "stub":
        stub(sys.argv[2], sys.argv[3:])
    else:
        wait(socket.socket(fileno=int(sys.argv[2])))
