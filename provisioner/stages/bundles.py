"""The bundles of a run: checked once, and described in a file that every later process reads."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from provisioner.bundle.parts import Opened
from provisioner.bundle.progress import Reporter
from provisioner.bundle.reader import open_bundle, vouched
from provisioner.errors import InputError, Problem
from provisioner.planning.bundle_index import BundleIndex
from provisioner.settings.model import Settings
from provisioner.value import Value


class Checked(Value):
    bundles: tuple[Opened, ...]


def check_bundles(
    settings: Mapping[str, Settings], file: Path, reporter: Reporter, may_ask: bool = False
) -> str | None:
    """Check the bundles that the settings name, and describe them in `file`. Raises InputError.

    Returns that file's path, or None without bundles. `may_ask` lets the operator vouch for a
    bundle on the terminal.
    """
    using = [each for each in settings.values() if each.bundle]
    asked = {(each.bundle, each.bundle_trust, each.bundle_digest) for each in using}
    if not asked:
        return None
    if len(asked) > 1:
        problem = Problem(
            "provision_bundle, provision_bundle_trust or provision_bundle_digest differs between "
            "nodes.",
            "Give every node that uses bundles the same list: each takes from it what it needs.",
        )
        raise InputError(problem)
    ((paths, trust, digests),) = asked
    keys = Path(os.path.expanduser(trust)) if trust else None
    opened = [
        open_bundle(Path(os.path.expanduser(path)), keys, reporter, digests=digests)
        for path in dict.fromkeys(paths)
    ]
    # --yes means that nothing is asked, and it vouches for nothing.
    may_ask = may_ask and not any(each.approve for each in using)
    opened = [vouched(each, may_ask) for each in opened]
    distinct = {each.id: each for each in reversed(opened)}.values()
    newest_first = sorted(distinct, key=_age, reverse=True)
    file.write_text(Checked(bundles=tuple(newest_first)).model_dump_json(), encoding="utf-8")
    load_index.cache_clear()
    return str(file)


def _age(bundle: Opened) -> tuple[str, bool]:
    return bundle.manifest.created, bundle.manifest.since is not None


@cache
def load_index(file: str) -> BundleIndex:
    return BundleIndex(Checked.model_validate_json(Path(file).read_bytes()).bundles)
