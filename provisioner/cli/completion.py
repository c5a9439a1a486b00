"""provision completion

Click's own completion starts Python at each Tab. These scripts hold their answers instead: a
script in shells/ asks `_provision_answers` about 'provision VERB', for what may follow it; about
'provision VERB -', for its options; or about 'provision VERB --option', for that option's values.
"""

from collections.abc import Iterator
from importlib.resources import files

import click

from provisioner.wording import grouped

# Each a word, a tab and its meaning; or one of the words below, for the script to look up.
Answers = tuple[str, ...]
FILES, FOLDERS, INVENTORIES, ANYTHING = ":files", ":folders", ":inventories", ":anything"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> int:
    """Print a script that completes commands in bash, zsh or fish.

    Save it where the shell looks, and again after an upgrade of provision:

    \b
      bash   ~/.local/share/bash-completion/completions/provision
      zsh    _provision, in a folder of $fpath
      fish   ~/.config/fish/completions/provision.fish

    To try it in this bash or zsh: source <(provision completion bash)
    """
    root = ctx.find_root()
    assert isinstance(root.command, click.Group)
    table = dict(_answers("provision", root.command, root))
    # No verb means apply.
    table["provision -"] = (*table["provision apply -"], "--version\tShow the version")
    cases = (_case(shell, keys, answers) for answers, keys in grouped(table.items()).items())
    script = (files("provisioner.cli") / "shells" / f"provision.{shell}").read_text("utf-8")
    click.echo(script.replace("# CASES", "\n    ".join(cases)), nl=False)
    return 0


def _answers(
    path: str, command: click.Command, ctx: click.Context
) -> Iterator[tuple[str, Answers]]:
    options = [each for each in command.get_params(ctx) if isinstance(each, click.Option)]
    shown = (each for each in options if not each.hidden)
    yield (
        f"{path} -",
        tuple(
            _described(name, each.help)
            for each in shown
            for name in each.opts + each.secondary_opts
        ),
    )
    for option in (each for each in options if not (each.is_flag or each.count)):
        yield from ((f"{path} {name}", _values(option)) for name in option.opts)
    if not isinstance(command, click.Group):
        arguments = (each for each in command.params if isinstance(each, click.Argument))
        yield path, next(map(_values, arguments), (ANYTHING,))
        return
    verbs = {name: each for name, each in sorted(command.commands.items()) if not each.hidden}
    yield path, tuple(_described(name, each.help) for name, each in verbs.items())
    below = {
        key: answers
        for name, each in verbs.items()
        for key, answers in _answers(f"{path} {name}", each, ctx)
    }
    # Options also go before their verb.
    for key, answers in reversed(below.items()):
        if (last := key.rpartition(" ")[2]).startswith("-") and last != "-":
            yield f"{path} {last}", answers
    yield from below.items()


def _values(parameter: click.Parameter) -> Answers:
    from provisioner.catalog.troubleshooting import every_code
    from provisioner.settings.reference import variables

    kind, shown_as = parameter.type, (parameter.metavar or parameter.name or "").upper()
    if isinstance(kind, click.Choice):
        return tuple(map(str, kind.choices))
    if parameter.name == "inventory":
        return (INVENTORIES,)
    if parameter.name == "extra_vars":
        return tuple(f"{name}=" for name in variables())
    if parameter.name == "names":
        return (*every_code(), *variables())
    if shown_as in ("DIR", "FOLDER") or (isinstance(kind, click.Path) and not kind.file_okay):
        return (FOLDERS,)
    is_file = isinstance(kind, click.Path | click.File) or "FILE" in shown_as or "PATH" in shown_as
    return (FILES if is_file else ANYTHING,)


def _described(word: str, help: str | None) -> str:
    sentence = " ".join((help or "").split()).partition(". ")[0].removesuffix(".")
    return f"{word}\t{sentence}" if sentence else word


def _case(shell: str, keys: list[str], answers: Answers) -> str:
    def quoted(text: str) -> str:
        if shell == "fish":
            return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
        return "'" + text.replace("'", "'\\''") + "'"

    said = (each.partition("\t")[0] if shell == "bash" else each for each in answers)
    body = f"printf '%s\\n' {' '.join(map(quoted, said))}"
    if shell == "fish":
        return f"case {' '.join(map(quoted, keys))}\n        {body}"
    return f"{'|'.join(map(quoted, keys))})\n        {body} ;;"
