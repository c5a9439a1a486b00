"""Get the packages that a change will replace into the node's store."""

from typing import Dict, Optional

from provisioner.node import background, kept, lists, rehearsal, scratch
from provisioner.node.system import Json


def follow(id: str, seconds: int, arguments: Json) -> Json:
    return background.follow(id, lambda: obtain(**arguments), seconds)


def obtain(versions: Dict[str, str], fetch: Optional[Json], folder: Optional[str]) -> Json:
    """`fetch` says how the new packages were downloaded, and `folder` has the lists of that."""
    try:
        lacking = {name: versions[name] for name in kept.adopt(versions)}
        said = _download(lacking, fetch, folder) if lacking and fetch else None
        return {"lacking": kept.adopt(lacking), "complaint": said}
    except OSError as failure:
        return {"failure": str(failure)}


def _download(versions: Dict[str, str], fetch: Json, folder: Optional[str]) -> Json:
    keys, files = fetch["keys"], fetch["files"]
    commands = {name: argv for name, argv in fetch["commands"].items() if name != "discard"}
    with rehearsal.laid_out(keys, files, fetch["edits"], fetch["route"], folder) as sandbox:
        for path, text in fetch["keyrings"].items():
            scratch.write(sandbox.key_path(path), text)
        sandbox.prepare(commands)
        known = lists.recall(sandbox.kept, rehearsal.mark(keys, files, commands, fetch["edits"]))
        sandbox.rely_on(known["update"] if known else sandbox.update())
        return kept.download(sandbox.run, versions)
