"""Carry out a list of operations: commands, and files to write. See `steps.Operation`."""

import os
import re
import subprocess
import tempfile
import time
from typing import IO, Dict, List, Optional, Sequence

from provisioner.node import files
from provisioner.node.packages import bundled, downloads, installed, lists, sandbox
from provisioner.node.system import NOT_FOUND, Json, redact, search_path

MEMORY = "/run"
MOST_OUTPUT = 512 * 1024
PAUSE = 2
# By the last word of an apt-get that only downloads: the folder that it fills.
DOWNLOADS = {"update": "Dir::State::Lists", "--download-only": "Dir::Cache::archives"}


def perform(
    operations: Sequence[Json], undo: Sequence[Json], environment: Dict[str, str]
) -> List[Json]:
    """Stops at the first operation that fails, and then does all of `undo`."""
    variables = {**os.environ, "LC_ALL": "C", "LANGUAGE": "", "PATH": search_path(), **environment}
    results = []
    for operation in operations:
        begins = operation.get("transaction")
        results.append(_begin(operations) if begins else _carry_out(operation, variables))
        if results[-1]["failed"]:
            break
    last = results[-1]
    for fresh in [result.pop("fresh") for result in results if "fresh" in result]:
        # A program that fails by itself leaves a state that it knows. One that is killed does not.
        if not last["failed"] or (fresh and last["rc"] > 0 and not installed.owes_docker()):
            installed.end()
    return results + [_carry_out(each, variables) for each in undo if last["failed"]]


def _begin(operations: Sequence[Json]) -> Json:
    try:
        return {"rc": 0, "failed": False, "fresh": installed.begin(operations)}
    except OSError as failure:
        return {"rc": 1, "failed": True, "stderr": str(failure)}


def _carry_out(operation: Json, variables: Dict[str, str]) -> Json:
    variables = {**variables, **operation.get("environment", {})}
    try:
        if operation.get("output"):
            return _generate(operation, variables)
        if operation.get("argv"):
            return _command(operation, variables)
        if operation.get("settle"):
            lists.settle(operation["settle"])
        changed = files.apply(
            operation.get("write", ()), operation.get("remove", ()), operation.get("lines", ())
        )
    except OSError as failure:
        return {"rc": 1, "failed": True, "stderr": str(failure)}
    return {"rc": 0, "failed": False, "changed": bool(changed)}


def _generate(operation: Json, variables: Dict[str, str]) -> Json:
    """The draft has the file's name, by whose ending a program may choose the format."""
    with tempfile.TemporaryDirectory(prefix="provision-", dir=MEMORY) as folder:
        draft = os.path.join(folder, os.path.basename(operation["item"]))
        result = _command(
            dict(operation, argv=[*operation["argv"], operation["output"] + draft]), variables
        )
        if not result["failed"]:
            with open(draft, "rb") as file:
                files.replace(os.path.realpath(operation["item"]), file.read(), 0o644)
    return result


def _command(operation: Json, variables: Dict[str, str]) -> Json:
    end = time.monotonic() + operation.get("retry_for", 0)
    busy_pattern = operation.get("busy")
    while True:
        result = _download(operation["argv"]) or _run(operation["argv"], variables)
        busy = result["rc"] and busy_pattern and re.search(busy_pattern, result["stderr"])
        if not busy or time.monotonic() >= end:
            break
        time.sleep(PAUSE)
    accepted = operation.get("ok", [0])
    expected = re.search(operation.get("expect", ""), result["stdout"])
    failed = busy or not expected or (accepted is not None and result["rc"] not in accepted)
    return dict(result, failed=bool(failed), changed=operation.get("changes", True))


def _download(argv: List[str]) -> Optional[Json]:
    """Run an apt-get that only downloads, and watch it for a stall. None for other commands.

    A step has one after dpkg was interrupted, since apt could then not download in advance.
    """
    if argv[0] != "apt-get" or argv[-1] not in DOWNLOADS or bundled.STAGING in " ".join(argv):
        return None
    into = [lists.apt_folder(DOWNLOADS[argv[-1]])]
    done = downloads.METER.run(argv, sandbox.DOWNLOAD_DEADLINE, into)
    status = 1 if done["status"] is None else done["status"]
    return {"rc": status, "stdout": done["stdout"][-MOST_OUTPUT:], "stderr": done["stderr"]}


def _run(argv: List[str], variables: Dict[str, str]) -> Json:
    """The output goes to unnamed files: a daemon that a package starts would keep a pipe open."""
    with tempfile.TemporaryFile(dir=MEMORY) as out, tempfile.TemporaryFile(dir=MEMORY) as errors:
        try:
            status = subprocess.call(
                argv, stdin=subprocess.DEVNULL, stdout=out, stderr=errors, env=variables, cwd="/"
            )
        except OSError as failure:
            return {"rc": NOT_FOUND, "stdout": "", "stderr": str(failure)}
        return {"rc": status, "stdout": _text(out), "stderr": _text(errors)}


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return redact(file.read().decode("utf-8", "replace"))[-MOST_OUTPUT:].rstrip("\r\n")
