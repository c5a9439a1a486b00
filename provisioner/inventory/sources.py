"""What the collection's inventory plugins add to Ansible's."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.utils.addresses import parse_address
from ansible.utils.vars import load_extra_vars

from provisioner import limits, ranges
from provisioner.errors import InputError
from provisioner.inventory.loader import VAULT_HEADER, InventoryLoader, SettingsLoader
from provisioner.text import decode, read_bytes, refusal


class Decoding:
    """A mixin for Ansible's inventory plugins: any encoding, Slurm's ranges, and size limits."""

    inventory: Any
    _line: int | None

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        self.path, self._budget, self._line = path, ranges.Budget(), None
        load_extra_vars(SettingsLoader.over(loader))  # whoever asks first reads them for all
        decoding = InventoryLoader.over(loader, path)
        super().parse(inventory, decoding, path, cache)  # type: ignore[misc]

    def hosts_of(self, pattern: str, line: int | None) -> tuple[list[str], int | None]:
        """The names and the port."""
        port, self._line = None, line
        if len(pattern) <= limits.NAME:
            with contextlib.suppress(AnsibleError):
                pattern, port = parse_address(pattern, allow_ranges=True)
        if port is None and (ported := re.fullmatch(r"([^]:]*+\][^:]*+):(\d{1,9})", pattern)):
            pattern, port = ported[1], int(ported[2])
        with self._explained():
            names = ranges.expand(pattern)
            self._budget.spend(len(names))
        known = self.inventory.hosts
        if len(known) + sum(name not in known for name in names) > limits.HOSTS:
            cause = f"The inventory has more than the limit of {limits.HOSTS:,} hosts."
            raise refusal(self.path, line, cause, "Check its ranges, or split it.")
        return names, port

    def _populate_host_vars(self, hosts: list[str], variables: Any, *more: Any) -> None:
        with self._explained():
            self._budget.spend(len(hosts), len(variables))
        super()._populate_host_vars(hosts, variables, *more)  # type: ignore[misc]

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ranges.BadRange as failure:
            raise refusal(self.path, self._line, str(failure), failure.fix) from None


def is_host_file(path: str) -> bool:
    """Whether a source is a list or a table of hosts, and not INI."""
    suffix = Path(path).suffix.lower()
    if suffix != ".txt":
        return suffix in (".csv", ".tsv")
    try:
        text = decode(read_bytes(Path(path)), path)
    except InputError:
        return False
    like_ini = r"(?m)^[ \t]*+(\[|(?=[^=\n]*+=)[^#;\n]*\w[ \t]*+=)"
    return VAULT_HEADER not in text and not re.search(like_ini, text)
