"""Query an engine's daemon, inspect its process, and spell images' names as it does."""

import re
import socket
import struct
from typing import Dict, List, Optional, Tuple

from provisioner.node.system import Json, process_status, read, redact, start_time

DEADLINE = 20
CRIO_SOCKET = "/run/crio/crio.sock"
PULL_DEADLINE = 600
CONTAINER_DEADLINE = 120
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def connect(address: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(DEADLINE)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def get(address: str, path: str) -> str:
    """An HTTP GET, which takes a tenth of the time of an engine's own client."""
    with connect(address) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        with connection.makefile("rb") as response:
            return response.read().partition(b"\r\n\r\n")[2].decode("utf-8", "replace")


def listener(address: str) -> Optional[str]:
    """The id of the process behind a socket. A node can run several containerds."""
    try:
        with connect(address) as connection:
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    except OSError:
        return None
    return str(struct.unpack("3i", credentials)[0])


def words(pid: str, part: str = "cmdline") -> List[str]:
    return (read(f"/proc/{pid}/{part}") or "").split("\0")[:-1]


def options(arguments: List[str], *names: str) -> List[List[str]]:
    """Each of these flags that is given, with its value."""
    found = []
    for index, word in enumerate(arguments, 1):
        name, _, value = word.partition("=")
        if name in names:
            found.append([name, value or "".join(arguments[index : index + 1])])
    return found


def proxy_variables(pid: str) -> Dict[str, str]:
    """With their logins. Go prefers the names in capitals."""
    environment = dict(word.partition("=")[::2] for word in words(pid, "environ"))
    found = {
        name: environment.get(name) or environment.get(name.lower()) for name in PROXY_VARIABLES
    }
    return {name: value for name, value in found.items() if value}


def variables_of(config: Json) -> Dict[str, str]:
    """The environment in an image's or a container's config."""
    return dict(entry.partition("=")[::2] for entry in config.get("Env") or ())


def safe_url(url: str) -> str:
    """A proxy may be given without a scheme, and its login must still not leave the node."""
    return redact(url if "://" in url or "@" not in url else f"http://{url}")


def describe(pid: str) -> Json:
    return {
        "started": start_time(process_status(pid)),
        "proxy": {name: safe_url(value) for name, value in proxy_variables(pid).items()},
    }


def toml_excerpt(text: str, *keys: str) -> str:
    """The one-line values of some keys, each under its table: the rest can hold secrets."""
    kept, table = [], ""
    for line in map(str.strip, text.splitlines()):
        if re.match(r"\[[^,=]+\]\s*(#.*)?$", line):
            table = line + "\n"
        elif line.partition("=")[0].strip() in keys and line.count("[") == line.count("]"):
            kept.append(f"{table}{line}\n")
            table = ""
    return "".join(kept)


def qualified(image: str) -> str:
    """With the registry and the tag that only Docker takes for granted."""
    first, slash, _ = image.partition("/")
    if not slash:
        image = f"docker.io/library/{image}"
    elif not (re.search(r"[.:]", first) or first == "localhost"):
        image = f"docker.io/{image}"
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def split_name(image: str) -> Tuple[str, str]:
    """The repository, and @DIGEST or else :TAG, if it has either. A digest overrides a tag."""
    named, at, digest = image.partition("@")
    repository = re.sub(r":[^/]*$", "", named)
    return repository, at + digest or named[len(repository) :]


def full_name(image: str) -> str:
    """The one spelling under which engines store it."""
    repository, version = split_name(qualified(image))
    repository = re.sub(r"^index\.docker\.io/", "docker.io/", repository)
    return re.sub(r"^docker\.io/(?=[^/]+$)", "docker.io/library/", repository) + version


def loaded_name(image: str, engine: str) -> str:
    """Only containerd names a loaded image by digest. Other engines get the digest as a tag."""
    name = full_name(image)
    return name if engine == "containerd" else re.sub(r"@\w+:", ":pinned-", name)


def aliases(image: str, engine: str) -> List[str]:
    """The names that an engine may have the image under, whether it pulled it or loaded it."""
    if engine == "containerd":
        return list(dict.fromkeys((full_name(image), image)))
    return [image, loaded_name(image, engine)] if "@" in image else [image]
