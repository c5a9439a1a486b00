"""The `--json` document."""

import json
from collections.abc import Mapping, Sequence

from provisioner.outcome import JSON_SCHEMA, Finding, Outcome


def json_document(
    outcomes: Mapping[str, Outcome], warnings: Sequence[Finding] = (), limit: str | None = None
) -> str:
    nodes = {name: outcome.model_dump(mode="json") for name, outcome in outcomes.items()}
    document = {"schema": JSON_SCHEMA, "nodes": nodes}
    if limit:
        document["limit"] = limit
    if warnings:
        document["warnings"] = [each.model_dump(mode="json") for each in warnings]
    return json.dumps(document, indent=2)
