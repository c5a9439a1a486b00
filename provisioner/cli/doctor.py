"""provision doctor"""

from typing import Any

import click

from provisioner.cli.options import BUNDLE, BUNDLE_HELP, REMOTE_HELP, SHARED, with_options

CONTROLLER = "This machine"


@BUNDLE_HELP
@REMOTE_HELP
@click.command(epilog="Exit status: 0 no check failed, 1 some did, 2 bad input.")
@click.option(
    "--accept-host-keys",
    is_flag=True,
    help="Record the SSH keys of hosts that have none on record. A changed key is still refused.",
)
@with_options(*BUNDLE, *SHARED)
def doctor(accept_host_keys: bool, **values: Any) -> int:
    """Check this machine, and the connection to each node.

    Name, port, host key, login, sudo, Python, clock, and from the node each repository and
    registry that its plan needs. Each failure comes with its fix. Nodes are not changed.
    """
    from rich.text import Text

    from provisioner.cli.remote import counting, finding_lines, open_fleet
    from provisioner.outcome import Outcome, State, exit_status, has_error
    from provisioner.report import remote, text

    with open_fleet("doctor", values) as (session, fleet):
        from provisioner.remote.doctor import check_controller, examine

        own = tuple(check_controller(fleet.targets))
        controller = Outcome(state=State.FAILED if has_error(own) else State.OK, findings=own)
        session.show(finding_lines(session, {CONTROLLER: controller}))
        if not own:
            session.show([Text.assemble((CONTROLLER, "bold"), ": ", ("ok", "green")), Text()])
        results = {}
        if has_error(own):
            session.say("No node was checked.")
        else:
            with counting(session, fleet, "Checking"):
                results = fleet.each(lambda target: examine(fleet, target, accept_host_keys))
            keys, outcomes = remote.without_own_keys(results)
            session.show([*remote.check_lines(results), *keys])
            session.show([*finding_lines(session, outcomes), text.tally(outcomes)])
        if session.options.as_json:
            summary = controller.model_dump(mode="json", include={"state", "findings"})
            print(remote.document(results, controller=summary))
        return exit_status([controller.state, *(each.state for each in results.values())])
