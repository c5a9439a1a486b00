"""Have a node check the vendors' signatures on the packages that it has been sent."""

import base64
from collections.abc import Mapping, Sequence

from provisioner.node import signatures
from provisioner.outcome import Finding
from provisioner.planning import vendor_signatures as rules
from provisioner.planning.model import Node
from provisioner.stages.call import Call
from provisioner.survey import entries
from provisioner.survey.openpgp import Keyring, packets_in
from provisioner.survey.raw import shaped
from provisioner.survey.sections.origins import RawOrigins
from provisioner.survey.signatures import RawSignatures


def check_signatures(
    node: Node, call: Call, packages: Sequence[rules.Expected], carried: Mapping[str, Keyring]
) -> Finding | None:
    """Returns why the node must not install them. `carried` are the keys in the bundles."""
    supply, limit, indexes = node.bundle, node.settings.survey_timeout, rules.by_index(packages)
    assert supply is not None
    own = entries.all_keys(shaped(RawOrigins, call("origins", "collect", {}, limit)))
    keys = rules.accepted_keys(node, own, carried)
    texts = [key.text for key in keys.values()]
    alone = [each for each in packages if not each.package.signed_index]
    arguments = {
        "keys": texts,
        "keyring": base64.b64encode(packets_in("".join(texts))).decode(),
        "indexes": [
            {name: rules.parcel_of(supply, sha256).path for name, sha256 in index}
            | {"packages": [each.path for each in covered]}
            for index, covered in indexes.items()
        ],
        "rpms": [each.path for each in alone] if node.uses_dnf else [],
    }
    answer = shaped(
        RawSignatures, call("signatures", "check", arguments, limit + signatures.DEADLINE)
    )
    faults = [
        fault
        for covered, chain in zip(indexes.values(), answer.indexes, strict=True)
        for fault in rules.index_faults(covered, chain)
    ]
    faults += rules.package_faults(alone, answer.rpms if node.uses_dnf else None)
    return rules.refusal(faults, carried.keys() - keys.keys()) if faults else None
