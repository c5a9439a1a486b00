"""Simulate a transaction with the node's own package manager, in a folder that is then deleted.

Only the package lists can be kept, for a run that goes on to change the node.
"""

import base64
import contextlib
import importlib
import os
import tempfile
from typing import Dict, Iterator, List, Optional, Sequence, Type

from provisioner.node.packages import bundled, downloads, lists, managers
from provisioner.node.packages.sandbox import Sandbox, write
from provisioner.node.packages.snapshots import displaced
from provisioner.node.system import Json

FRESH = 3600
"""For how many seconds a dry run reuses the kept lists."""


def sandbox_class() -> Type[Sandbox]:
    """The one in the module that has the manager's name, which is sent along with this module."""
    module = importlib.import_module(f"provisioner.node.packages.{managers.current().name}")
    found: Type[Sandbox] = module.SANDBOX
    return found


def origins() -> Json:
    return sandbox_class().origins()


def dry_run(
    keys: Dict[str, str],
    files: Dict[str, str],
    query: List[str],
    commands: Dict[str, List[str]],
    edits: Sequence[Json] = (),
    probes: Sequence[str] = (),
    route: Optional[Json] = None,
    index: Sequence[Json] = (),
    kept: Optional[str] = None,
) -> Json:
    """`keys` maps keyring paths to URLs, `files` paths to contents, `commands` names to argv.

    With an `index`, whose files have a `path` and their `base64`, the bundles are all there is.
    `kept` is the folder that keeps the lists.
    """
    with laid_out(keys, files, edits, route or {}, kept) as sandbox:
        if index:
            _use_bundles(sandbox, index)
        wanted = lists.mark(keys, files, commands, edits)
        known = lists.recall(sandbox.kept, wanted, FRESH) or {}
        fetched = {}
        for path, url in keys.items():
            result = known.get("keys", {}).get(path)
            if result and result["status"] == 0:
                write(sandbox.key_path(path), result["stdout"])
            else:
                result, known = sandbox.fetch_key(url, sandbox.key_path(path)), {}
            fetched[path] = result
        simulations = sandbox.prepare(commands)
        answer = known or {"keys": fetched, "update": sandbox.update()}
        if not known:
            lists.remember(sandbox.kept, wanted, answer)
        sandbox.rely_on(answer["update"])
        for name, argv in commands.items():
            simulations[name] = simulations.get(name) or sandbox.simulate(argv)
        answer.update(versions=sandbox.versions(query), simulations=simulations)
        answer["earlier"] = displaced(sandbox.run, simulations)
        sandbox.add_to(answer, bool(index))
    return dict(answer, probes={url: downloads.size(url, route or {}) for url in probes})


@contextlib.contextmanager
def laid_out(
    keys: Dict[str, str],
    files: Dict[str, str],
    edits: Sequence[Json],
    route: Json,
    kept: Optional[str],
) -> Iterator[Sandbox]:
    """The configuration, which can hold a proxy's password, is never kept."""
    os.umask(0o022)
    if kept:
        lists.make(kept)
    with tempfile.TemporaryDirectory(prefix="provision-", dir=kept or "/var/tmp") as root:
        yield sandbox_class()(root, kept or root, list(keys), files, edits, route)


def _use_bundles(sandbox: Sandbox, index: Sequence[Json]) -> None:
    folder = sandbox.root + "/bundle"
    for each in index:
        path = each["path"].replace(bundled.STAGING, folder, 1)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(base64.b64decode(each["base64"]))
    bundled.configure_manager(folder)
    sandbox.options += managers.current().bundle_options(folder)
