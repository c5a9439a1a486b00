"""Bring a node what its install needs: the package lock, packages, a runfile and a Python."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
import tempfile
import threading
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple

from provisioner.node import detached, files, journal, lock
from provisioner.node.packages import (
    bundled,
    dnf,
    downloads,
    dry_run,
    installed,
    lists,
    managers,
    sharing,
    snapshots,
)
from provisioner.node.packages.sandbox import DOWNLOAD_DEADLINE, Sandbox, write
from provisioner.node.system import Json, matches, run, until

INSTALL_DEADLINE = 600
RENEWAL = 30
DONE = {"status": 0, "stdout": "", "stderr": ""}
DOWNLOADED = "downloaded"


def prepare(
    lock_timeout: int,
    runfile: Optional[Json],
    edits: Sequence[Json],
    python: List[str],
    route: Json,
) -> Json:
    """Wait for the package lock, download the runfile, and install a Python for Ansible.

    These are the last things that can block a node. It stops at the first that fails. This script
    changes the node itself, since Ansible's modules may not run there before it has.
    """
    until(lambda: not installed.lock_holder(), lock_timeout, pause=1)
    answer: Json = {"lock_holder": installed.lock_holder(), "download": None, "python": None}
    if answer["lock_holder"]:
        return answer
    if runfile:
        answer["download"] = result = _download_runfile(runfile, route)
        if result["stdout"] not in runfile["checksums"]:
            with contextlib.suppress(OSError):
                os.unlink(runfile["path"])
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(runfile["path"]))
            return answer
    for edit in edits:
        files.assign(**edit)
    if python:
        with tempfile.TemporaryDirectory(prefix="provision-", dir="/var/tmp") as root:
            argv = [python[0], *dnf.trust_options(root, route), *python[1:]]
            answer["python"] = run(argv, INSTALL_DEADLINE)
    return answer


def _download_runfile(runfile: Json, route: Json) -> Json:
    """Unless an earlier run has left it here whole."""
    path, checksums = runfile["path"], runfile["checksums"]
    downloads.keep_only(path)
    with contextlib.suppress(OSError):
        present = bundled.checksum(path)
        if present in checksums:
            return {**DONE, "stdout": present}
        os.unlink(path)
    is_known = len(checksums) == 1 and runfile.get("size")
    files = [{"path": path, "size": runfile["size"], "sha256": checksums[0]}] if is_known else []
    own = sharing.obtain(lambda: files, lambda: downloads.fetch(runfile["url"], path, route))
    return own or {**DONE, "stdout": checksums[0]}


def follow(id: str, seconds: int, name: str, arguments: Json) -> Json:
    """Run `fetch` or `obtain` in the background."""
    work: Callable[..., Json] = fetch if name == fetch.__name__ else obtain
    return detached.follow_download(id, lambda: work(**arguments), seconds)


def fetch(
    first: Optional[Json],
    packages: Optional[Json],
    kept: Optional[str],
    earlier: Dict[str, str],
    peers: Optional[Json],
) -> Json:
    """`first` has arguments for `prepare`, `packages` for `download`."""
    with _lease_renewed(), sharing.joined(peers):
        answer: Json = {"first": prepare(**first) if first else None, "downloads": {}}
        if packages and not (answer["first"] or {}).get("lock_holder"):
            try:
                answer["downloads"] = download(kept, earlier, **packages)
            except OSError as failure:
                answer["downloads"] = {"install": {"status": 1, "stderr": str(failure)}}
    return answer


def download(kept: Optional[str], earlier: Dict[str, str], **wanted: Any) -> Dict[str, Json]:
    """Download packages into the node's cache, and change none of its configuration.

    Returns each command's result, up to the first that fails. `wanted` is a `steps.Fetch`. The
    `earlier` packages come too, while they can be shared. `obtain` reports those that do not.
    """
    asked = json.dumps([wanted, snapshots.installed()], sort_keys=True)
    mark = hashlib.sha256(asked.encode()).hexdigest()
    before = lists.recall(kept, mark, subject=DOWNLOADED) if kept else None
    if before and set(before["files"]) <= set(_cached()):
        return {}
    with _prepared(kept, **wanted) as (sandbox, results, has_old_lists):
        for name, argv in wanted["commands"].items():
            if name == "discard" or "://" in argv[-1]:  # which is in the kept folder by now
                continue
            results[name] = _download(sandbox, *sandbox.only_downloading(argv))
            # The mirror may have moved on since the lists were fetched.
            if results[name]["status"] != 0 and has_old_lists and not downloads.METER.has_stalled:
                has_old_lists = False
                sandbox.update()
                results[name] = _download(sandbox, *sandbox.only_downloading(argv))
            if results[name]["status"] != 0:
                return results
        with contextlib.suppress(OSError):
            _download_earlier(sandbox, _lacking(earlier) if sharing.is_joined() else {})
    if kept and all(each["status"] == 0 for each in results.values()):
        lists.remember(kept, mark, {"files": _cached()}, subject=DOWNLOADED)
    return results


def _cached() -> List[str]:
    ending = managers.current().ending
    return matches(*(f"{folder}/*.{ending}" for folder in snapshots.CACHES))


def _download(
    sandbox: Sandbox, command: List[str], folder: str, files: Optional[List[Json]] = None
) -> Json:
    """`files` are the command's, if the caller has listed them already."""

    def files_of() -> List[Json]:
        return sandbox.files_of(command, folder) if files is None else files

    own = functools.partial(sandbox.run, command, DOWNLOAD_DEADLINE, [folder])
    return sharing.obtain(files_of, own) or DONE


def _lacking(versions: Dict[str, str]) -> Dict[str, str]:
    return {name: versions[name] for name in snapshots.adopt(versions)} if versions else {}


def _download_earlier(sandbox: Sandbox, versions: Dict[str, str]) -> Optional[Json]:
    """Into the store. They are checked as for an install.

    The folder stays until the store is pruned, for the nodes that take from it. It has only links.
    """
    if not versions:
        return None
    folder = snapshots.DOWNLOADS
    shutil.rmtree(folder, ignore_errors=True)
    os.mkdir(folder, 0o700)
    os.chdir(folder)
    command = managers.current().download_command(versions, folder)
    files = sandbox.files_of(command, folder)
    result = _download(sandbox, command, folder, files)
    os.chdir("/")
    # A file that was cut short has its final name, and still says what it is.
    for path in matches(f"{folder}/*") if result["status"] != 0 else ():
        if bundled.checksum(path) not in (each["sha256"] for each in files):
            os.unlink(path)
    snapshots.adopt(versions, [folder])
    return result


def obtain(versions: Dict[str, str], fetch: Optional[Json], folder: Optional[str]) -> Json:
    """Get the packages that a change will replace into the node's store.

    `fetch` says how the new packages were downloaded, and `folder` has the lists of that.
    """
    try:
        lacking, said = _lacking(versions), None
        if lacking and fetch:
            commands = {name: argv for name, argv in fetch["commands"].items() if name != "discard"}
            wanted: Json = dict(fetch, commands=commands)
            with _prepared(folder, **wanted) as (sandbox, _, _):
                said = _download_earlier(sandbox, lacking)
        return {"lacking": snapshots.adopt(lacking), "complaint": said}
    except OSError as failure:
        return {"failure": str(failure)}


@contextlib.contextmanager
def _prepared(
    folder: Optional[str],
    keys: Dict[str, str],
    keyrings: Dict[str, str],
    files: Dict[str, str],
    commands: Dict[str, List[str]],
    edits: Sequence[Json],
    route: Json,
) -> Iterator[Tuple[Sandbox, Dict[str, Json], bool]]:
    """A sandbox with package lists, its first results, and whether the lists are the dry run's.

    `keyrings` has the text of each key, as the plan has checked it.
    """
    with dry_run.laid_out(keys, files, edits, route, folder) as sandbox:
        for path, text in keyrings.items():
            write(sandbox.key_path(path), text)
        results = sandbox.prepare(commands)
        known = lists.recall(sandbox.kept, lists.mark(keys, files, commands, edits))
        sandbox.rely_on(known["update"] if known else sandbox.update())
        yield sandbox, results, bool(known)


@contextlib.contextmanager
def _lease_renewed() -> Iterator[None]:
    """A download can take longer than the lease of the node's lock."""
    done = threading.Event()

    def renew() -> None:
        while not done.wait(RENEWAL):
            with contextlib.suppress(OSError):
                os.utime(journal.path_of(lock.SUBJECT))

    threading.Thread(target=renew).start()
    try:
        yield
    finally:
        done.set()
