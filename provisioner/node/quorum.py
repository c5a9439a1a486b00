"""Ask the other voting members of this host's etcd or dqlite cluster whether they are there."""

import contextlib
import http.client
import json
import re
import socket
import ssl
from typing import Dict, Iterator, List, Tuple
from urllib.parse import urlsplit

from provisioner.node.containers import daemons
from provisioner.node.system import Json, pids, process_name, read, shares_namespace

DEADLINE = 5
K3S_CONFIG = "/var/lib/rancher/k3s/server/db/etcd/config"
MICROK8S = "/var/snap/microk8s/current/var/kubernetes/backend"
TLS_FILES = ("cert-file", "key-file", "trusted-ca-file")
KEYS = ("name", "config-file", "listen-peer-urls", *TLS_FILES, *(f"peer-{k}" for k in TLS_FILES))
FAILURES = (OSError, ValueError, KeyError, TypeError, http.client.HTTPException)


def look() -> Json:
    """`down` are the members that are not well, and `unknown` says why none could be asked."""
    down: Dict[str, str] = {}
    unknown = ""
    for pid in pids():
        name = process_name(pid)
        # One with a network of its own is some pod's, and none of the cluster's.
        if name in ("etcd", "k3s-server", "k8s-dqlite") and shares_namespace(pid, "net"):
            try:
                down.update(_dqlite() if name == "k8s-dqlite" else _etcd(pid, name))
            except FAILURES as failure:
                unknown = f"{name}: {failure}"
    return {"down": down, "unknown": unknown}


def _etcd(pid: str, program: str) -> Iterator[Tuple[str, str]]:
    """Through the peers' port: k0s opens the clients' port to no other host."""
    root = f"/proc/{pid}/root"
    settings = _settings(pid) if program == "etcd" else _from_file(read(root + K3S_CONFIG) or "")
    if program != "etcd" and not settings:  # its datastore is SQLite, or elsewhere
        return
    as_peer, as_client = (_context(root, settings, prefix) for prefix in ("peer-", ""))
    url = settings.get("listen-peer-urls", "http://localhost:2380").split(",")[0]
    members = json.loads(_get(url.replace("//0.0.0.0", "//127.0.0.1"), "/members", as_peer))
    name = settings.get("name", "default")
    own = [url for each in members if each.get("name") == name for url in each["clientURLs"]]
    for member in members:
        if member.get("name") == name or member.get("isLearner"):
            continue
        title = member.get("name") or member["peerURLs"][0]
        try:
            _get(member["peerURLs"][0], "/members", as_peer)
        except FAILURES as failure:
            yield title, str(failure)
            continue
        for url in [each for each in member.get("clientURLs") or () if each not in own][:1]:
            with contextlib.suppress(*FAILURES):
                if str(json.loads(_get(url, "/health", as_client))["health"]).lower() == "false":
                    yield title, "it calls itself unhealthy"


def _settings(pid: str) -> Dict[str, str]:
    """A config file takes the place of the flags and the environment."""
    variables = dict(each.partition("=")[::2] for each in daemons.words(pid, "environ"))
    found = {key: variables.get("ETCD_" + key.upper().replace("-", "_"), "") for key in KEYS}
    flags = (f"{dashes}{key}" for key in KEYS for dashes in ("-", "--"))
    found.update((f.lstrip("-"), value) for f, value in daemons.options(daemons.words(pid), *flags))
    if found["config-file"]:
        return _from_file(read(f"/proc/{pid}/root{found['config-file']}") or "")
    return {key: value for key, value in found.items() if value}


def _from_file(text: str) -> Dict[str, str]:
    """Under the names of the flags."""
    found, prefix = {}, ""
    for indent, key, value in re.findall(r"""(?m)^( *)([\w-]+): *["']?([^\s"'#]*)""", text):
        if not indent:
            prefix = "peer-" if key == "peer-transport-security" else ""
        if value:
            found[prefix + key] = value
    return found


def _context(root: str, settings: Dict[str, str], prefix: str) -> ssl.SSLContext:
    """Nothing secret is sent. With --peer-auto-tls there is no authority to check against."""
    certificate, key, authority = (settings.get(prefix + name) for name in TLS_FILES)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    if authority:
        context.load_verify_locations(f"{root}/{authority}")
    else:
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(f"{root}/{certificate}", f"{root}/{key}")
    return context


def _get(url: str, path: str, context: ssl.SSLContext) -> str:
    parts = urlsplit(url)
    connection = (
        http.client.HTTPSConnection(parts.netloc, timeout=DEADLINE, context=context)
        if parts.scheme == "https"
        else http.client.HTTPConnection(parts.netloc, timeout=DEADLINE)
    )
    with contextlib.closing(connection):
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def _dqlite() -> Iterator[Tuple[str, str]]:
    own = _voters("info.yaml")
    for address in (each for each in _voters("cluster.yaml") if each not in own):
        parts = urlsplit(f"//{address}")
        try:
            socket.create_connection((parts.hostname, parts.port or 0), DEADLINE).close()
        except OSError as failure:
            yield address, str(failure)


def _voters(file: str) -> List[str]:
    """info.yaml has this member alone, with the role that it started in."""
    entries = re.split(r"(?m)^- ", read(f"{MICROK8S}/{file}") or "")
    voting = (each for each in entries if file == "info.yaml" or re.search(r"Role: 0\b", each))
    address = re.compile(r"Address: ['\"]?([^\s'\"]+)")
    return [found for each in voting for found in address.findall(each)]
