"""The `hosts` or the `serial` of the play that changes the nodes."""

from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.lookup import LookupBase

from provisioner.stages.state import Store
from provisioner.stages.task_variables import GROUP


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: object = None, **_: object) -> list[Any]:
        sizes = Store(Path(constants.DEFAULT_LOCAL_TMP) / "provision").batches
        if terms == ["hosts"]:
            return [GROUP.format(batch) for batch in sizes] or ["all"]
        return list(sizes.values()) or [0]
