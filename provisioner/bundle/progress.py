"""How long work on a bundle tells the operator what it is doing."""

import contextlib
from collections.abc import Callable, Iterator

Advance = Callable[[int], None]


class Reporter:
    """Says nothing. Its methods may be called from several threads."""

    def step(self, text: str) -> None:
        """Something has begun."""

    def warn(self, text: str) -> None:
        """Something is amiss, and the work goes on."""

    @contextlib.contextmanager
    def transfer(self, title: str, total: int | None) -> Iterator[Advance]:
        """Yields what is to be told of each further number of bytes."""
        yield lambda _: None
