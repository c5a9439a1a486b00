"""provision exec"""

from typing import Any

import click

from provisioner.cli.options import REMOTE_HELP, SHARED, with_options

EXAMPLE = "provision exec -i prod -- nvidia-smi -L"


class Exec(click.Command):
    def __init__(self, *arguments: Any, params: list[click.Parameter], **options: Any) -> None:
        # Other verbs ignore -b. Here it is refused: Ansible means root by it, and clush grouping.
        kept = [each for each in params if each.name != "become"]
        super().__init__(*arguments, params=kept, **options)  # type: ignore[misc]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        rest = super().parse_args(ctx, args)
        words = ctx.params.get("command") or ()
        if ctx.resilient_parsing:
            return rest
        if not "".join(words).strip():
            raise click.UsageError(f"Give a command, as in: {EXAMPLE}", ctx)
        # `exec reboot --limit gpu01` must not reach every node.
        if given[: -len(words)][-1:] != ["--"] and any(word.startswith("-") for word in words):
            message = f"Put provision's options first, then --, then the command: {EXAMPLE}"
            raise click.UsageError(message, ctx)
        return rest


@REMOTE_HELP
@click.command(
    "exec",
    cls=Exec,
    context_settings={"allow_interspersed_args": False},
    epilog="Exit status: 0 if the command succeeded on every node, 1 if not, 2 for bad input.",
)
@click.option("--sudo", "--become", "sudo", is_flag=True, help="Run it as root.")
@click.option(
    "--deadline",
    type=click.IntRange(1, 7 * 86400),
    default=60,
    metavar="SECONDS",
    help="End it on a node where it takes longer.  [default: 60]",
)
@click.option(
    "--max-output",
    type=click.IntRange(1, 1024),
    default=4,
    metavar="MIB",
    help="End it on a node where it prints more.  [default: 4]",
)
@with_options(*SHARED)
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
def exec_command(
    command: tuple[str, ...], sudo: bool, deadline: int, max_output: int, **values: Any
) -> int:
    """Run a command on every node, and group identical output.

    One word is a line for the node's shell. Several reach the program as they are.

    \b
      provision exec -i prod -- nvidia-smi -L
      provision exec -i prod --sudo -- 'dmesg | grep -c Xid'
    """
    from provisioner.cli.remote import counting, finding_lines, open_fleet
    from provisioner.outcome import exit_status
    from provisioner.report import remote, text

    with open_fleet("exec", values) as (session, fleet):
        from provisioner.remote.fleet import execute

        with counting(session, fleet, "Running"):
            results = execute(fleet, command, sudo, deadline, max_output)
        if session.options.as_json:
            print(remote.document(results))
        else:
            # Not through the log: the output may hold secrets.
            for block in remote.output_blocks(results):
                if isinstance(block, str):
                    click.echo(block)
                else:
                    session.output.print(block)
        outcomes = remote.outcomes(results)
        session.show([*finding_lines(session, outcomes), text.tally(outcomes)], session.errors)
        return exit_status(each.state for each in results.values())
