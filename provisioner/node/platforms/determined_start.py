"""Start Determined's containers. Passwords reach them only through pipes.

Each function answers with what it did, or with the `kind` of failure, its `subject` and what was
`said`.
"""

import contextlib
import functools
import io
import json
import os
import subprocess
import tarfile
from typing import IO, Any, Callable, Dict, Iterator, List, Optional, Union

from provisioner.node import system
from provisioner.node.containers import docker, runs
from provisioner.node.platforms import determined, determined_api, determined_drain, determined_tls
from provisioner.node.system import SECRETS, Json, matches, redact, replacing, reveal, search_path

DEADLINE = 120
DUMP_DEADLINE = 4 * 3600
DUMPS_KEPT = 2
STOP_SECONDS = "60"


class Failed(Exception):
    def __init__(self, kind: str, subject: str, said: str) -> None:
        super().__init__(said)
        self.answer = {"kind": kind, "subject": subject, "said": said.strip()}


def _answering(function: Callable[..., Json]) -> Callable[..., Json]:
    @functools.wraps(function)
    def answer(**arguments: Any) -> Json:
        try:
            return function(**arguments)
        except Failed as failure:
            return failure.answer
        except docker.UNUSABLE as failure:
            return Failed("start", "Determined", f"Docker does not answer: {failure!r}").answer

    return answer


@contextlib.contextmanager
def _failing_as(kind: str, subject: str) -> Iterator[None]:
    try:
        yield
    except (OSError, determined_api.ApiError) as failure:
        raise Failed(kind, subject, str(failure)) from None


@_answering
def prepare(
    containers: List[Json], names: List[str], requests: bool, checkpoints: str, node: str
) -> Json:
    """What stops no container: pull images, certify a master's `names`, leave a `node`'s mark."""
    made = {}
    for container in containers:
        _with_image(container)
    with _failing_as("certificate", determined_tls.FOLDER):
        if names:
            determined_tls.certify_master(names)
            made["authority"] = determined_tls.load(determined_tls.AUTHORITY)
        if requests:
            made["request"] = determined_tls.request()
    if node:
        with _failing_as("checkpoints", checkpoints):
            made["mark"] = determined.mark(checkpoints, node)
    return made


@_answering
def certify(requests: Dict[str, str]) -> Json:
    with _failing_as("certificate", determined_tls.FOLDER):
        certificates = determined_tls.certify_agents(requests)
    authority = determined_tls.load(determined_tls.AUTHORITY)
    return {"certificates": certificates, "authority": authority}


@_answering
def lead(
    database: Optional[Json],
    master: Optional[Json],
    postgres: str,
    database_password: str,
    admin_password: Optional[str],
    version: str,
    dump: Optional[str],
    local: Json,
    timeout: int,
) -> Json:
    """A container that is None stays as it is. `local` is how this node reaches the master."""
    due = [_with_image(each) for each in (database, master) if each]
    if due and "Id" not in docker.ask(f"/networks/{determined.NETWORK}"):
        _docker(determined.NETWORK, "network", "create", determined.NETWORK)
    if database:
        if determined.find_volume() is None:
            _note_version("")
            label = f"--label={determined.POSTGRES_LABEL}={postgres}"
            _docker(determined.VOLUME, "volume", "create", label, determined.VOLUME)
        _replace(due[0])
    _wait(determined.DATABASE, _database_is_ready, timeout)
    if dump:
        _dump(dump)
    if master:
        # First: a run that is cut here must not leave a master that looks right and cannot log in.
        _remove(determined.MASTER)
        _set_password(database_password)
        _note_version(version)
        _replace(due[-1])
    _wait(determined.MASTER, lambda: "version" in determined_api.reach(local), timeout)
    with _failing_as("user", determined_api.SECOND_USER):
        locked = admin_password and determined_api.lock_second_user(local, admin_password)
    return {"changed": bool(due or locked)}


def _dump(path: str) -> None:
    """While the old master is still there, so that a failure leaves all as it was."""
    folder, name = os.path.dirname(path), determined.DATABASE
    command = ("pg_dump", "--username=postgres", "--format=custom")
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with replacing(path) as file:
            _docker(name, "exec", name, *command, "determined", into=file, limit=DUMP_DEADLINE)
        for old in sorted(matches(f"{folder}/before-*.dump"), key=os.path.getmtime)[:-DUMPS_KEPT]:
            os.unlink(old)
    except (OSError, Failed) as failure:
        raise Failed("dump", path, str(failure)) from None


@_answering
def check_master(master: Json, version: str) -> Json:
    """No agent is touched unless the master is there for it."""
    seen = determined_api.reach(master)
    if "failure" in seen:
        raise Failed("unreachable", f"{master['host']}:{master['port']}", seen["failure"])
    if seen["version"] != version:
        raise Failed("version", version, seen["version"])
    return {}


@_answering
def join(
    agents: List[Json], remove: List[str], checkpoints: str, certificate: str, authority: str
) -> Json:
    """Without a new `certificate`, the agents get the one that the node has."""
    if agents:
        with _failing_as("checkpoints", checkpoints):
            determined.make(checkpoints)
    if certificate:
        with _failing_as("certificate", determined_tls.FOLDER):
            determined_tls.save(determined_tls.AGENT, certificate)
            determined_tls.save(determined_tls.AUTHORITY, authority)
    for agent in [_with_image(each) for each in agents]:
        _replace(agent)
    for name in remove:
        _remove(name)
    _start_stopped_agents()
    return {"changed": bool(agents or remove)}


def _start_stopped_agents() -> None:
    """A drain stops all the node's agents, also those that stay as they are."""
    started = determined_drain.start()
    if "failure" in started:
        raise Failed("start", "Determined's agent", started["failure"])


@_answering
def wait_for_agents(**arguments: Any) -> Json:
    _start_stopped_agents()
    return determined_api.wait_for_agents(**arguments)


def _docker(
    subject: str,
    *arguments: str,
    given: bytes = b"",
    into: Union[int, IO[bytes]] = subprocess.DEVNULL,
    limit: int = DEADLINE,
) -> None:
    try:
        done = subprocess.run(
            [*docker.CLIENT, *arguments],
            input=given,
            stdout=into,
            stderr=subprocess.PIPE,
            env=dict(os.environ, PATH=search_path()),
            timeout=limit,
        )
    except (OSError, subprocess.TimeoutExpired) as failure:
        raise Failed("start", subject, str(failure)) from None
    if done.returncode:
        raise Failed("start", subject, redact(done.stderr.decode("utf-8", "replace")))


def _database_is_ready() -> bool:
    """Over TCP: the server that fills a new volume listens only on its socket."""
    name = determined.DATABASE
    try:
        _docker(name, "exec", name, "pg_isready", "--host", "127.0.0.1")
    except Failed:
        return False
    return True


def _with_image(container: Json) -> Json:
    """Pull the container's image, and name it as Docker does. Call it before stopping anything."""
    image = container["image"]
    pull = docker.run_containers(image, {}, container["login"], container["pulls"])["pull"]
    if pull["status"] != 0:
        raise Failed("image", image, pull["stderr"])
    local = runs.first_known([*docker.CLIENT, "image", "inspect"], image, "docker")
    return dict(container, image=local or image)


def _remove(name: str) -> None:
    found = docker.ask(f"/containers/{name}/json")
    if "Id" not in found:
        return
    if determined.SPEC_LABEL not in (found["Config"]["Labels"] or {}):
        raise Failed("start", name, "a container that provision did not make has that name")
    _docker(name, "stop", "-t", STOP_SECONDS, found["Id"])
    _docker(name, "rm", found["Id"])


def _replace(container: Json) -> None:
    """Its files are copied in: Docker Desktop can restart it before a mount's source is there."""
    name, files = container["name"], dict(container["files"])
    own = ["--name", name, "--label", f"{determined.SPEC_LABEL}={container['spec']}"]
    for each in container["credentials"]:
        files[f"{determined.CONFIGS}/{each}"] = determined_tls.load(each)
        if not files[f"{determined.CONFIGS}/{each}"]:
            raise Failed("certificate", determined_tls.FOLDER, f"{each} is missing")
    if container["credentials"]:
        authority = determined_tls.digest(determined_tls.load(determined_tls.AUTHORITY))
        own += ["--label", f"{determined.AUTHORITY_LABEL}={authority}"]
    _remove(name)
    _docker(name, "create", "--pull=never", *own, *container["options"], container["image"])
    if files:
        _docker(name, "cp", "-", f"{name}:/", given=_archive(files))
    _docker(name, "start", name)


def _archive(files: Dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, text in files.items():
            for placeholder, secret in SECRETS.items():
                text = text.replace(json.dumps(placeholder), json.dumps(secret, ensure_ascii=False))
            content = reveal(text).encode()
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size, entry.mode = len(content), 0o600
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def _wait(name: str, is_ready: Callable[[], bool], timeout: int) -> None:
    def restarts() -> int:
        return int(docker.ask(f"/containers/{name}/json").get("RestartCount", 0))

    hopeless = restarts() + 3
    system.until(lambda: is_ready() or restarts() >= hopeless, timeout)
    if not is_ready():
        cause = "it keeps ending" if restarts() >= hopeless else f"no answer within {timeout} s"
        raise Failed("start", name, f"{cause}. {determined.last_words(name)}")


def _set_password(password: str) -> None:
    """The image reads its own only for a new volume. A failed statement must not be logged."""
    statements = (
        "SET log_statement = none; SET log_min_error_statement = panic;\n"
        f"ALTER ROLE postgres PASSWORD '{reveal(password)}';\n"
    )
    psql = ("psql", "--username=postgres", "--set=ON_ERROR_STOP=1")
    name = determined.DATABASE
    _docker(name, "exec", "--interactive", name, *psql, given=statements.encode())


def _note_version(version: str) -> None:
    path = determined.VERSION_FILE
    with _failing_as("start", determined.MASTER):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with replacing(path, 0o644) as file:
            file.write(f"{version}\n".encode())
