"""The connection to one node: through Fabric, or through ssh itself for what Paramiko lacks."""

import contextlib
import io
import logging
import os
import random
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import fabric
import paramiko
from paramiko import PKey

from provisioner.outcome import Finding, Severity, State, error
from provisioner.remote import openssh
from provisioner.remote.channels import Channel, FabricStreams, ProgramStreams
from provisioner.remote.host_keys import HostKey, Known
from provisioner.remote.openssh import Route
from provisioner.remote.target import Login
from provisioner.stages import diagnosis
from provisioner.stages.remote_call import RemoteError
from provisioner.wording import excerpt

KEY_CLASSES = (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey)
FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
PORT_FIX = (
    "Check that it is up, that its sshd runs, and that ansible_host and ansible_port are right."
)
# With one of these, Paramiko would take another way than ssh, or check less.
ONLY_SSH = ("revokedhostkeys", "proxyusefdpass", "bindinterface")
# An sshd drops some newcomers while many others are logging in, as happens on a jump host.
SERVER_BUSY = re.compile("(kex|ssh)_exchange_identification")
ATTEMPTS = 5
LOGIN_SECONDS = 30

# Otherwise each failed handshake prints a traceback.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class Identities:
    """An authentication strategy, as Paramiko takes one."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.tried_password = False

    def authenticate(self, transport: paramiko.Transport) -> None:
        user, password = self.route.user, self.route.login.password
        with contextlib.ExitStack() as stack:
            for key in self._keys(stack):
                with contextlib.suppress(paramiko.AuthenticationException):
                    transport.auth_publickey(user, key)
                if transport.is_authenticated():
                    return
        if password:
            self.tried_password = True
            transport.auth_password(user, password)
        if not transport.is_authenticated():
            raise paramiko.AuthenticationException

    def _keys(self, stack: contextlib.ExitStack) -> Iterator[PKey]:
        route, login = self.route, self.route.login
        if login.key_text:
            yield from filter(None, [_from_text(login.key_text, login.key_passphrase)])
            return
        if not route.is_on("pubkeyauthentication"):
            return
        files = [key for path in route.identities if (key := _from_file(path))]
        named = {_public(path) for path in route.identities} | {key.get_base64() for key in files}
        held: tuple[PKey, ...] = ()
        if route.options.get("identityagent", ["SSH_AUTH_SOCK"]) == ["SSH_AUTH_SOCK"]:
            with contextlib.suppress(paramiko.SSHException):
                held = stack.enter_context(contextlib.closing(paramiko.Agent())).get_keys()
        yield from (key for key in held if key.get_base64() in named)
        if not route.is_on("identitiesonly"):
            yield from (key for key in held if key.get_base64() not in named)
        offered = {key.get_base64() for key in held}
        yield from (key for key in files if key.public_blob or key.get_base64() not in offered)


def is_exposed(path: Path) -> bool:
    """ssh ignores a key of the user's that others can read, so Ansible cannot log in with it."""
    status = path.stat()
    return status.st_uid == os.getuid() and bool(status.st_mode & 0o077)


@cache
def _from_file(path: Path) -> PKey | None:
    """None for a key that is locked, lives in a token, or is no key."""
    try:
        return None if is_exposed(path) else PKey.from_path(path)
    except Exception:  # each format fails in a way of its own
        return None


@cache
def _from_text(text: str, passphrase: str | None) -> PKey | None:
    for kind in KEY_CLASSES:
        with contextlib.suppress(paramiko.SSHException, ValueError):
            return kind.from_private_key(io.StringIO(text), passphrase)
    return None


def _public(path: Path) -> str | None:
    try:
        return Path(f"{str(path).removesuffix('.pub')}.pub").read_text().split()[1]
    except (OSError, ValueError, IndexError):
        return None


class ConnectionFailed(RemoteError):
    """The connection failed at one of its steps: name, port, host-key or login."""

    def __init__(self, step: str, code: str, message: str, fix: str) -> None:
        super().__init__(State.UNREACHABLE, error(code, message, fix))
        self.step = step


@contextlib.contextmanager
def open_socket(
    route: Route, environment: Mapping[str, str]
) -> Iterator[tuple[socket.socket, Callable[[], str]]]:
    """A socket to the host's SSH port, directly or through its proxy.

    With it comes a function that gives the proxy's error output.
    """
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
        raise ConnectionFailed("name", "node-unreachable", message, fix) from None
    source = route.get("bindaddress")
    for *_, address in addresses:
        try:
            return socket.create_connection(
                (str(address[0]), route.port), route.login.timeout, (source, 0) if source else None
            )
        except OSError as failure:
            cause = failure.strerror or f"no answer in {route.login.timeout} s"
    message = f"The node's port {route.port} cannot be reached: {cause}."
    raise ConnectionFailed("port", "node-unreachable", message, PORT_FIX)


class _ServerBusy(ConnectionFailed):
    pass


class _KeyChecked(Exception):
    """The host key has passed, and no login is wanted."""


@dataclass
class Connection:
    stack: contextlib.ExitStack
    """Closes what is opened."""
    environment: Mapping[str, str]
    record_keys: bool = False
    notes: list[Finding] = field(default_factory=list)
    """Of host keys that were recorded, or let pass."""
    key: HostKey | None = None
    try_ssh: bool = False
    """Whether ssh might succeed where Paramiko has failed."""

    def open(self, login: Login) -> Channel:
        route = openssh.resolve(login)
        if login.program.rpartition("/")[2] != "ssh" or any(map(route.is_on, ONLY_SSH)):
            return self._ssh(route, "accept-new" if self.record_keys else "yes")
        try:
            return partial(FabricStreams, self._connect_with_retries(route))
        except ConnectionFailed:
            if self.try_ssh and self._ssh_logs_in(route):
                return self._ssh(route)
            raise

    def _ssh(self, route: Route, checking: str = "yes") -> Channel:
        login = route.login
        # A key that the operator's config lets pass has just been seen not to be a changed one.
        passed = any(each.severity is Severity.WARNING for each in self.notes)
        options = (
            *([] if passed else [f"StrictHostKeyChecking={checking}"]),
            "NumberOfPasswordPrompts=1" if login.password else "BatchMode=yes",
            "ControlMaster=no",
            "UpdateHostKeys=no",
        )
        argv = (login.program, *(f"-o{each}" for each in options), *login.arguments)
        return partial(ProgramStreams, (*argv, "-T", "--", login.host), self.environment)

    def _ssh_logs_in(self, route: Route) -> bool:
        start = self._ssh(route)
        streams, said = start("echo provision-is-in"), b""
        end = time.monotonic() + route.login.timeout + LOGIN_SECONDS
        with contextlib.closing(streams):
            while time.monotonic() < end and (pieces := streams.read(1)) is not None:
                said = said[-100:] + pieces[0]
                if b"provision-is-in" in said:
                    return True
        return False

    def _connect_with_retries(self, route: Route, jump: bool = False) -> fabric.Connection:
        for attempt in range(1, ATTEMPTS):
            with contextlib.suppress(_ServerBusy):
                return self._connect(route, jump)
            time.sleep(random.uniform(0, attempt))
        return self._connect(route, jump)

    def _connect(self, route: Route, jump: bool, again: bool = False) -> fabric.Connection:
        known, identities = Known.of(route), Identities(route)
        whose = f"The jump host {route.login.host}'s" if jump else "The node's"
        passed = False

        def check(key: HostKey) -> None:
            nonlocal passed
            self._check_key(known, key, whose, jump)
            passed = True

        with contextlib.ExitStack() as stack:
            sock, complaint = stack.enter_context(open_socket(route, self.environment))
            connection = stack.enter_context(_connection(route, sock, known, identities, check))
            try:
                connection.open()
            except (paramiko.SSHException, OSError, EOFError) as failure:
                if passed:
                    self.try_ssh = not identities.tried_password
                    raise _login_refused(route, identities) from None
                self.try_ssh = isinstance(failure, paramiko.ssh_exception.IncompatiblePeer)
                said, cause = complaint(), str(failure) if self.try_ssh else ""
            else:
                connection.transport.set_keepalive(10)
                self.stack.push(stack.pop_all())
                return connection
        refusal = diagnosis.access_failure(said)
        if (hop := route.jump) and refusal and refusal.code.startswith("host-key") and not again:
            # Look at the jump host's key as at a node's, to show it, or to record it.
            with contextlib.suppress(_KeyChecked):
                self._connect_with_retries(openssh.resolve(hop), jump=True)
            return self._connect(route, jump, again=True)
        raise _no_handshake(route, said, cause)

    def _check_key(self, known: Known, key: HostKey, whose: str, jump: bool) -> None:
        finding = known.judge(key, whose)
        if not jump:
            self.key = key
        if finding and finding.code == "host-key-unknown" and self.record_keys:
            finding = known.record(key, whose)
        if finding and finding.severity is Severity.ERROR:
            self.try_ssh = known.has_other_proofs and not jump
            raise ConnectionFailed("host-key", finding.code, finding.message, finding.fix)
        self.notes += [finding] if finding else []
        if jump:
            raise _KeyChecked


def _connection(
    route: Route,
    sock: socket.socket,
    known: Known,
    identities: Identities,
    check: Callable[[HostKey], None],
) -> fabric.Connection:
    class Policy(paramiko.MissingHostKeyPolicy):  # type: ignore[misc, unused-ignore]
        """The client is given no keys, so every host's comes here."""

        def missing_host_key(self, client: object, hostname: str, key: paramiko.PKey) -> None:
            check(HostKey(kind=key.get_name(), blob=key.get_base64()))

    def transport(sock: socket.socket, **options: Any) -> paramiko.Transport:
        """A host has keys of several kinds, and must be asked for the kind that is on record."""
        made = paramiko.Transport(sock, **options)
        security = made.get_security_options()
        security.key_types = sorted(
            security.key_types,
            key=lambda kind: re.sub(r"rsa-sha2-\d+", "ssh-rsa", kind) not in known.kinds,
        )
        return made

    connection = fabric.Connection(
        "node",  # only a label: the socket is open already
        user=route.user,
        config=fabric.Config(lazy=True, ssh_config=paramiko.SSHConfig()),
        forward_agent=route.get("forwardagent") == "yes",
        connect_timeout=route.login.timeout + LOGIN_SECONDS,
        connect_kwargs={
            "sock": sock,
            "auth_strategy": identities,
            "transport_factory": transport,
            "compress": route.is_on("compression"),
            "banner_timeout": route.login.timeout,
        },
    )
    connection.client.set_missing_host_key_policy(Policy())
    return connection


def _login_refused(route: Route, identities: Identities) -> ConnectionFailed:
    means = "its keys and the password" if identities.tried_password else "its keys"
    return ConnectionFailed(
        "login",
        "ssh-login-refused",
        f"The node refused the login as {route.user}, with {means}.",
        "Give the right user with -u or ansible_user, and its key with --private-key or its "
        "password with -k. Add a key that has a passphrase to the agent, with ssh-add.",
    )


def _no_handshake(route: Route, said: str, cause: str) -> ConnectionFailed:
    """`said` is what its proxy printed."""
    if not route.proxy:
        message = f"No SSH session can be opened on the node's port {route.port}. {cause}".strip()
        return ConnectionFailed("port", "node-unreachable", message, PORT_FIX)
    way = f"the jump host {route.jump.host}" if route.jump else "its ProxyCommand"
    if failed := re.search(r"open failed: (.*)", said):
        step = "name" if re.search("[Nn]ame|resol", failed[1]) else "port"
        message = f"The node cannot be reached from {way}: {excerpt(failed[1])}."
        return ConnectionFailed(step, "node-unreachable", message, PORT_FIX)
    lines = (line for line in said.splitlines() if not line.startswith(("debug", "@", "Warning")))
    last = excerpt("\n".join([*lines][-2:])) or cause or f"no answer in {route.login.timeout} s."
    return (_ServerBusy if SERVER_BUSY.search(said) else ConnectionFailed)(
        "port",
        "jump-host-failed",
        f"The node cannot be reached through {way}: {last}",
        "Check that ssh logs in there with no question asked. A jump host's user and key come "
        "from ~/.ssh/config, and not from the inventory.",
    )


def step_of(failure: RemoteError) -> str:
    """The step at which the connection failed, also if ssh or the node's shell reported it."""
    if isinstance(failure, ConnectionFailed):
        return failure.step
    finding = failure.finding
    if finding.code.startswith("host-key"):
        return "host-key"
    if finding.code in ("ssh-unusable", "connection-unsupported") or "resolve" in finding.message:
        return "name"
    is_port = finding.code == "node-unreachable" and failure.state is State.UNREACHABLE
    return "port" if is_port else "login"
