"""What `provisioner.node.signatures` returns, and why rpm did not accept a package."""

import re
from dataclasses import dataclass

from provisioner.survey.sections import Command
from provisioner.value import Value


class RawChain(Value):
    signature: Command
    unlisted: tuple[str, ...]


class RawSignatures(Value):
    indexes: tuple[RawChain, ...]
    rpms: dict[str, Command]


@dataclass(frozen=True)
class Refusal:
    reason: str
    """Follows the package's name."""
    unsigned: bool = False
    stranger: bool = False
    """Whether it is whole, and only its key is not among those given."""


def parse_rpm_refusal(result: Command) -> Refusal:
    said = result.stdout
    stranger = re.search(r"(?i)key (?:ID|fingerprint):? (\w+): NOKEY", said)
    if ": BAD" in said or ": OK" not in said:
        return Refusal("is damaged, or was altered after it was signed")
    if stranger:
        complaint = f" (rpm refuses a key: {result.complaint})" if result.stderr else ""
        return Refusal(f"is signed with the key {stranger[1].upper()}{complaint}", stranger=True)
    if re.search(r"(?i)signature, key", said):
        return Refusal("has a signature that this machine's rpm does not accept")
    return Refusal("is not signed", unsigned=True)
