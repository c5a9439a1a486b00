"""The base of every value that passes between stages."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """Immutable, compared by content, and the same after a round trip through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
