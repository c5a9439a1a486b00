"""Find the hosts that have a platform. They matter even when --limit leaves them out."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from provisioner.errors import InputError
from provisioner.planning.platforms import Member, by_platform, platform, platforms_of
from provisioner.settings.model import Settings
from provisioner.settings.resolve import resolve


def find_members(
    hostvars: Mapping[str, Mapping[str, Any]],
    in_run: Mapping[str, Settings],
    everyone: Iterable[str],
) -> dict[str, Member]:
    """Raises InputError for what a platform cannot work with."""
    if not any(map(platforms_of, in_run.values())):
        return {}
    settings = dict(in_run)
    for name in everyone:
        with contextlib.suppress(InputError):  # a run that includes the host reports that
            settings |= {} if name in in_run else resolve(hostvars, [name])
    members = {
        name: Member(
            address=str(hostvars[name].get("ansible_host") or name),
            settings=each,
            in_run=name in in_run,
        )
        for name, each in settings.items()
        if platforms_of(each)
    }
    problems = [
        problem
        for name, own in by_platform(members).items()
        for problem in platform(name).check_members(own)
    ]
    if problems:
        raise InputError(*problems)
    return members
