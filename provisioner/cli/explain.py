"""provision explain"""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping

import click
from rich.console import Console
from rich.text import Text

from provisioner.catalog.troubleshooting import Entry, entry_of, every_code, load_subjects
from provisioner.report.text import split_fix, width_of, wrapped
from provisioner.settings import reference
from provisioner.settings.model import PREFIX, Settings
from provisioner.wording import listed

Topic = tuple[str, Mapping[str, str | None]]
"""A title, and its paragraphs by label."""


@click.command()
@click.argument("names", nargs=-1, metavar="[CODE|SETTING]...")
def explain(names: tuple[str, ...]) -> int:
    """Explain a finding's code, or a setting.

    With no name, list them all.

    \b
      provision explain gpu-missing       its cause and its fix
      provision explain driver_version    its meaning, values and default
    """
    console = Console(soft_wrap=True)
    width = width_of(console)
    if names:
        parts = [_topic_lines(topic, width) for name in names for topic in _topics(name)]
    else:
        parts = [_list_lines(each.title, each.entries, width) for each in load_subjects()]
        parts.append(_list_lines("Settings", reference.variables(), width))
    console.print(Text("\n\n").join(Text("\n").join(lines) for lines in parts))
    return 0


def _topics(typed: str) -> list[Topic]:
    """The name may be pasted as [gpu-missing], and may be both a code and a setting."""
    code = re.sub(r"[\s_]+", "-", typed.strip("[]`:.,= \t\r\n").lower())
    setting = code.replace("-", "_").removeprefix(PREFIX)
    topics = [_finding(code, entry)] if (entry := entry_of(code)) else []
    if setting in Settings.model_fields:
        topics.append(_setting(setting))
    if topics:
        return topics
    nearest = _nearest(code)
    hint = f"Did you mean {listed(nearest, 'or')}? " if nearest else ""
    raise click.UsageError(
        f"{typed!r:.80} is neither a finding's code nor a setting. {hint}"
        "With no name, all are listed."
    )


def _nearest(code: str) -> list[str]:
    """The names that contain it, or else the one that is most like it."""
    word = code.removeprefix("provision-")
    known = {each: each for each in every_code()} if word == code else {}
    known |= {name.replace("_", "-"): PREFIX + name for name in Settings.model_fields}
    containing = [each for each in known if word and word in each]
    return [known[each] for each in containing or difflib.get_close_matches(word, known, n=1)]


def _finding(code: str, entry: Entry) -> Topic:
    note, fix = split_fix(entry.fix or "")
    return code, {
        "You may see": entry.sees,
        "Cause": entry.cause,
        "What provision does": entry.action,
        "Note": note,
        "Fix": fix,
    }


def _setting(name: str) -> Topic:
    meaning, flag = reference.meaning_and_flag(name)
    return PREFIX + name, {
        "Meaning": meaning,
        "Type": reference.kind(name),
        "Default": reference.default(name),
        "Flag": flag,
    }


def _topic_lines(topic: Topic, width: int | None) -> Iterator[Text]:
    title, paragraphs = topic
    yield Text(title, "bold")
    for label, words in paragraphs.items():
        if words:
            yield Text(f"\n{label}:", "bold")
            yield from map(Text, wrapped(words, "  ", width))


def _list_lines(title: str, names: Iterable[str], width: int | None) -> Iterator[Text]:
    """One name a line, unless it is for a terminal."""
    yield Text(title, "bold")
    for line in ["  ".join(sorted(names))] if width else sorted(names):
        yield from map(Text, wrapped(line, "  ", width))
