"""Download a transaction's packages into the node's cache, and change none of its configuration."""

import contextlib
import os
import threading
from typing import Dict, Iterator, List, Optional, Sequence

from provisioner.node import (
    background,
    journal,
    lists,
    lock,
    preflight,
    rehearsal,
    scratch,
    transfer,
)
from provisioner.node.system import Json

RENEWAL = 30


def follow(id: str, seconds: int, arguments: Json) -> Json:
    return background.follow(id, lambda: fetch(**arguments), seconds)


def fetch(first: Optional[Json], packages: Optional[Json], kept: Optional[str]) -> Json:
    """`first` has arguments for `preflight.prepare`, `packages` for `download`."""
    with _lease_renewed():
        answer: Json = {"first": preflight.prepare(**first) if first else None, "downloads": {}}
        if packages and not (answer["first"] or {}).get("lock_holder"):
            try:
                answer["downloads"] = download(kept=kept, **packages)
            except OSError as failure:
                answer["downloads"] = {"install": {"status": 1, "stderr": str(failure)}}
    return answer


def download(
    keys: Dict[str, str],
    keyrings: Dict[str, str],
    files: Dict[str, str],
    commands: Dict[str, List[str]],
    edits: Sequence[Json],
    route: Json,
    kept: Optional[str],
) -> Dict[str, Json]:
    """Each command's result, up to the first that fails. `keyrings` have the keys, as checked."""
    with rehearsal.laid_out(keys, files, edits, route, kept) as sandbox:
        for path, text in keyrings.items():
            scratch.write(sandbox.key_path(path), text)
        results = sandbox.prepare(commands)
        known = lists.recall(sandbox.kept, rehearsal.mark(keys, files, commands, edits))
        sandbox.rely_on(known["update"] if known else sandbox.update())
        for name, argv in commands.items():
            if name == "discard" or "://" in argv[-1]:  # which is in the kept folder by now
                continue
            results[name] = sandbox.download(argv)
            # The mirror may have moved on since the lists were fetched.
            if results[name]["status"] != 0 and known and not transfer.METER.has_stalled:
                known = None
                sandbox.update()
                results[name] = sandbox.download(argv)
            if results[name]["status"] != 0:
                break
    return results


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
