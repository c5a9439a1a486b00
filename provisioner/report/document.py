"""The `--json` document."""

import json
from collections.abc import Mapping

from provisioner.outcome import JSON_SCHEMA, Outcome


def json_document(outcomes: Mapping[str, Outcome]) -> str:
    nodes = {name: outcome.model_dump(mode="json") for name, outcome in outcomes.items()}
    return json.dumps({"schema": JSON_SCHEMA, "nodes": nodes}, indent=2)
