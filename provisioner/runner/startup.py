"""Import Ansible, which reads its config and checks the locale as it is imported."""

import contextlib
import importlib
import locale
import os
import re
import warnings
from collections.abc import Iterator

from provisioner.errors import InputError, Problem
from provisioner.runner.workspace import Workspace
from provisioner.wording import excerpt


@contextlib.contextmanager
def blocking_streams() -> Iterator[None]:
    """Only for a while: the mode is shared with whichever program has set it."""
    with contextlib.ExitStack() as stack:
        for descriptor in range(3):
            with contextlib.suppress(OSError):
                if not os.get_blocking(descriptor):
                    os.set_blocking(descriptor, True)
                    stack.callback(os.set_blocking, descriptor, False)
        yield


def start_ansible(space: Workspace) -> None:
    """Call this before importing a module that imports Ansible."""
    try:
        locale.setlocale(locale.LC_ALL, "")
        usable = (locale.getlocale()[1] or "").lower() in ("utf-8", "utf8")
    except (locale.Error, ValueError):
        usable = False
    if not usable:
        os.environ["LC_ALL"] = "C.UTF-8"
    # Otherwise a source that cannot be read is a warning, and its nodes are silently left out.
    os.environ["ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED"] = "true"
    # Not in the home folder, whose disk may be full.
    os.environ["ANSIBLE_LOCAL_TEMP"] = str(space.folder)
    try:
        # The operator can do nothing about what Ansible's own dependencies deprecate.
        # It refuses streams that do not block, though the playbook gets others.
        with warnings.catch_warnings(action="ignore"), blocking_streams():
            importlib.import_module("ansible.constants")
            importlib.import_module("ansible.cli")
    except (Exception, SystemExit) as failure:
        cause = re.sub(r"(\[line +\d+\]|line: \d+).*", r"\1", excerpt(str(failure)))  # not its text
        raise InputError(
            Problem(
                f"Ansible cannot start: {cause}",
                "Correct ansible.cfg, the ANSIBLE_ variables or the locale, which must be UTF-8. "
                "`ansible-config dump` checks them.",
            )
        ) from None
