"""A socket that leads to a host's SSH port, directly or through its proxy."""

import contextlib
import os
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping

from provisioner.outcome import State, error
from provisioner.remote.openssh import Route
from provisioner.stages.call import VisitFailed

FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
PORT_FIX = (
    "Check that it is up, that its sshd runs, and that ansible_host and ansible_port are right."
)


class Refused(VisitFailed):
    """The way in ends at one of its steps: name, port, host-key or login."""

    def __init__(self, step: str, code: str, message: str, fix: str) -> None:
        super().__init__(State.UNREACHABLE, error(code, message, fix))
        self.step = step


@contextlib.contextmanager
def dial(
    route: Route, environment: Mapping[str, str]
) -> Iterator[tuple[socket.socket, Callable[[], str]]]:
    """The socket, and a function that gives what the proxy has complained of."""
    if (proxy := route.proxy) is None:
        with _direct(route) as direct:
            yield direct, str
        return
    near, far = socket.socketpair()
    with near, far, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            ("/bin/sh", "-c", f"exec {proxy}"),
            stdin=far.fileno(),
            stdout=far.fileno(),
            stderr=errors,
            env=environment,
            start_new_session=True,
        )
        far.close()

        def complaint() -> str:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
            return os.pread(errors.fileno(), 1 << 16, 0).decode(errors="replace")

        try:
            yield near, complaint
        finally:
            near.close()
            if process.poll() is None:
                process.terminate()  # it ignores a hang-up, as this process does
            try:
                process.wait(2)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _direct(route: Route) -> socket.socket:
    family = FAMILIES.get(route.get("addressfamily") or "", socket.AF_UNSPEC)
    try:
        addresses = socket.getaddrinfo(route.host, route.port, family, socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        message = "The node's name does not resolve."
        fix = "Correct it in the inventory, or give its address in ansible_host."
        raise Refused("name", "node-unreachable", message, fix) from None
    source = route.get("bindaddress")
    for *_, address in addresses:
        try:
            return socket.create_connection(
                (str(address[0]), route.port), route.login.timeout, (source, 0) if source else None
            )
        except OSError as failure:
            cause = failure.strerror or f"no answer in {route.login.timeout} s"
    message = f"The node's port {route.port} cannot be reached: {cause}."
    raise Refused("port", "node-unreachable", message, PORT_FIX)
