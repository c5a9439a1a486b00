"""The settings of a change to nodes that are in service."""

from typing import Annotated

from pydantic import BeforeValidator

from provisioner.settings import secrets, types
from provisioner.settings.share import parse_share
from provisioner.value import Value

Share = Annotated[str, BeforeValidator(parse_share)]


class ChangeSettings(Value):
    batch: Share | None = None
    """How many nodes may change at once, idle or serving: a count, or a percentage of those that
    change. By default, 10% of the serving nodes, and all the idle ones after their canaries. Where
    nodes differ in it, the smallest holds. The same as `--batch`."""

    max_failures: Share = "1"
    """The rollout stops once so many of its nodes have failed: a count or a percentage. Where nodes
    differ in it, the smallest holds. The same as `--max-failures`."""

    drain_timeout: types.Seconds = 3600
    """How many seconds a node's work has to end. After that the node goes back into service
    unchanged. The same as `--drain-timeout`."""

    drain_command: secrets.DrainCommand | None = None
    """Secret: a shell command, run on the controller, that takes the node `$PROVISION_HOST` out of
    service and returns when its jobs have ended. It replaces [the built-in ways](draining.md)."""

    resume_command: secrets.ResumeCommand | None = None
    """Secret: the command that puts it back. Each of the two needs the other."""

    force: types.Switch = False
    """End the processes, virtual machines, containers and pods that no scheduler or controller
    owns, if they are still there after `provision_drain_timeout`. The same as `--force`."""

    background_services: Annotated[tuple[str, ...], types.CommaSeparated] = ()
    """The site's own services and programs that are [nobody's work](draining.md#what-is-work), such
    as a monitoring agent: names of units or processes, or shell patterns."""

    rollback: types.Switch = True
    """Roll a node back if it worked before a change and fails verification after it.
    `--no-rollback` turns that off, and allows an upgrade that could not be rolled back."""

    retry: types.Switch = False
    """Try a version again that was rolled back on this node. The same as `--retry`."""

    rollback_further: types.Switch = False
    """Have `provision rollback` undo the change before one that it has undone already. The same as
    `--further`."""

    rollback_each: types.Switch = False
    """Have `provision rollback` undo each node's own last change, whichever run made it. The same
    as `--each`."""

    rollback_uninstall: types.Switch = False
    """Have `provision rollback` undo a first install too. The same as `--uninstall`."""
