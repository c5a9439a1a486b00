"""The entry point: find the verb, and turn bad input into exit status 2."""

import difflib
import sys

import click

from provisioner.cli.apply import apply
from provisioner.cli.plan import plan
from provisioner.cli.verify import verify
from provisioner.errors import InputError
from provisioner.outcome import ExitStatus
from provisioner.report.text import printable

MOST_PROBLEMS = 20


class Verbs(click.Group):
    """Options go before or after the verb, and no verb means apply."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        position = self._first_word(args)
        if position is not None:
            verb = args[position]
            if verb not in self.commands:
                nearest = difflib.get_close_matches(verb, self.commands, n=1)
                hint = f"Did you mean {nearest[0]}?" if nearest else "An inventory goes after -i."
                raise click.UsageError(f"There is no verb {verb!r}. {hint}", ctx)
            args = [verb, *args[:position], *args[position + 1 :]]
        elif args and args[0] not in (*ctx.help_option_names, "--version"):
            args = ["apply", *args]
        return super().parse_args(ctx, args)

    def _first_word(self, args: list[str]) -> int | None:
        """The first argument that is neither an option nor an option's value."""
        takes_value = {
            name
            for command in self.commands.values()
            for option in command.params
            if isinstance(option, click.Option) and not (option.is_flag or option.count)
            for name in option.opts
        }
        is_value = False
        for position, word in enumerate(args):
            if is_value:
                is_value = False
            elif not word.startswith("-"):
                return position
            elif word.startswith("--"):
                is_value = word in takes_value
            else:
                # In -Ki prod the value follows; in -iprod it is attached.
                valued = [n for n in range(1, len(word)) if f"-{word[n]}" in takes_value]
                is_value = valued[:1] == [len(word) - 1]
        return None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        apply.format_options(ctx, formatter)


@click.group(
    cls=Verbs,
    commands=[apply, plan, verify],
    subcommand_metavar="[COMMAND]",
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 all is well; 1 a node is blocked, failed or unreachable; 2 bad input, "
    "and nothing was touched; 3 changes or a reboot are pending.",
)
@click.version_option(package_name="gpu-provision", prog_name="provision")
def provision() -> None:
    """Turn the bare Linux machines of an Ansible inventory into verified GPU nodes.

    \b
      provision plan -i prod     see what would change
      provision -i prod          do it
    """


def main() -> None:
    try:
        status = provision.main(prog_name="provision", standalone_mode=False)
    except InputError as failure:
        for problem in failure.problems[:MOST_PROBLEMS]:
            click.echo(f"Error: {printable(problem.cause)}", err=True)
            click.echo(f"  Fix: {printable(problem.fix)}", err=True)
        if len(failure.problems) > MOST_PROBLEMS:
            click.echo(f"...and {len(failure.problems) - MOST_PROBLEMS} more.", err=True)
        click.echo("No node was touched.", err=True)
        status = ExitStatus.BAD_INPUT
    except click.ClickException as failure:
        failure.show()
        status = ExitStatus.BAD_INPUT
    except click.Abort:
        click.echo("Interrupted.", err=True)
        status = ExitStatus.NODE_FAILED
    sys.exit(int(status))
