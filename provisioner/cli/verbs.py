"""A group of verbs whose options go before or after the verb."""

import difflib
import importlib
import re
from collections import UserDict
from collections.abc import Iterable, Iterator
from typing import Any

import click

# As Click adds it: [1<=x<=86400]. A value outside it gets an error that says so.
RANGE = re.compile(r"\s*\[(\d+<=)?x[<>]=\d+\]$")


class OnDemand(UserDict[str, Any]):
    """Commands by verb, each imported when it is first needed, so that none slows another."""

    def __getitem__(self, verb: str) -> click.Command:
        module, _, name = self.data[verb].partition(":")
        command: click.Command = getattr(importlib.import_module(f"{__package__}.{module}"), name)
        return command


class AnyOrder(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        position = self._first_word(args)
        if position is None:
            return super().parse_args(ctx, self.without_verb(ctx, args))
        verb = args[position]
        if verb not in self.commands:
            raise click.UsageError(f"There is no verb {verb!r}. {self.hint(verb)}", ctx)
        return super().parse_args(ctx, [verb, *args[:position], *args[position + 1 :]])

    def hint(self, word: str, otherwise: str = "--help lists them.") -> str:
        """What to type in place of a word that is no verb."""
        nearest = difflib.get_close_matches(word, self.commands, n=1)
        return f"Did you mean {nearest[0]}?" if nearest else otherwise

    def without_verb(self, ctx: click.Context, args: list[str]) -> list[str]:
        return args

    def _first_word(self, args: list[str]) -> int | None:
        """The first argument that is neither an option nor an option's value."""
        is_value = False
        for position, word in enumerate(args):
            if is_value:
                is_value = False
            elif not word.startswith("-"):
                return position
            elif word.startswith("--"):
                is_value = self._takes_value(word)
            else:
                # In -Ki prod the value follows; in -iprod it is attached.
                valued = (n for n in range(1, len(word)) if self._takes_value(f"-{word[n]}"))
                is_value = next(valued, None) == len(word) - 1
        return None

    def _takes_value(self, name: str) -> bool:
        """Whether the option takes a value, in the first verb that has it."""
        if "=" in name:
            return False
        options = (each for each in _parameters(self) if isinstance(each, click.Option))
        option = next((each for each in options if name in each.opts + each.secondary_opts), None)
        return option is not None and not (option.is_flag or option.count)


def _parameters(command: click.Command) -> Iterator[click.Parameter]:
    yield from command.params
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        yield from _parameters(each)


class Formatter(click.HelpFormatter):
    def write_dl(
        self, rows: Iterable[tuple[str, str]], col_max: int = 25, col_spacing: int = 2
    ) -> None:
        plain = [(term, RANGE.sub("", meaning)) for term, meaning in rows]
        super().write_dl(plain, col_max, col_spacing)
