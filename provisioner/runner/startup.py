"""Import Ansible, which reads its config and checks the locale as it is imported."""

import importlib
import locale
import os
import warnings

from provisioner.errors import InputError, Problem
from provisioner.wording import excerpt


def start_ansible() -> None:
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
    try:
        # The operator can do nothing about what Ansible's own dependencies deprecate.
        with warnings.catch_warnings(action="ignore"):
            importlib.import_module("ansible.constants")
            importlib.import_module("ansible.cli")
    except (Exception, SystemExit) as failure:
        raise InputError(
            Problem(
                f"Ansible cannot start: {excerpt(str(failure))}",
                "Correct ansible.cfg, the ANSIBLE_ variables or the locale, which must be UTF-8. "
                "`ansible-config dump` checks them.",
            )
        ) from None
