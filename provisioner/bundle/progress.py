"""How slow work on a bundle reports its progress."""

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
        """Yield a function to call with each further number of bytes."""
        yield lambda _: None
