"""provision plan"""

from pathlib import Path
from typing import Any

import click

from provisioner.cli.options import BUNDLE, CONSENT, SHARED, options_of, with_help, with_options
from provisioner.cli.session import open_session
from provisioner.runner.options import Options


def folder_of_surveys(_: click.Context, __: click.Parameter, name: str | None) -> Path | None:
    if name == "":  # an unset shell variable, usually
        raise click.BadParameter("it is empty. Name a folder.")
    return None if name is None else Path(name)


@with_help(
    reboot="Plan as if a reboot were allowed.",
    approve="Plan as if changes to serving nodes were allowed.",
    batch="Plan the rollout with batches of this size.",
    max_failures="Accepted, so that plan takes the same options as apply.",
    drain_timeout="Plan with this wait for a node's work.  [default: 3600]",
    force="Show the work that apply --force would end.",
    upgrade="Plan for the branch's newest driver and the newest toolkit.",
    no_rollback="Plan as if an upgrade that cannot be undone were allowed.",
    retry="Plan a version that was rolled back.",
    bundle="Plan with this bundle in place of a network. May repeat.",
)
@click.command()
@with_options(*CONSENT, *BUNDLE)
@click.option(
    "--save-survey",
    metavar="DIR",
    callback=folder_of_surveys,
    help="Also record each node in this folder, without secrets.",
)
@click.option(
    "--from-survey",
    metavar="DIR",
    callback=folder_of_surveys,
    help="Plan from such a folder, with no connection.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also save the plan, for `provision apply --plan FILE`.",
)
@with_options(*SHARED)
def plan(
    save_survey: Path | None, from_survey: Path | None, out: Path | None, **values: Any
) -> int:
    """Say what would change, and why. Changes nothing."""
    options, folder = options_of(values), save_survey or from_survey
    if folder is None:
        return show_plan(options, out)
    if out:
        raise click.UsageError("Give --out or a folder of surveys, not both.")
    if save_survey and from_survey:
        raise click.UsageError("Give --save-survey or --from-survey, not both.")
    with open_session("plan", options) as session:
        from provisioner.cli import surveys

        return (surveys.plan_and_save if save_survey else surveys.plan_from)(session, folder)


def show_plan(options: Options, out: Path | None = None) -> int:
    with open_session("plan", options) as session:
        if out is None:
            return session.finish_plan(session.run("plan"))
        from provisioner.cli.saved_plan import plan_and_save

        return plan_and_save(session, out)
