"""What `bundle request` and `bundle create` learn from an inventory."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner.builder.carried import CARRIED, carried
from provisioner.builder.describe import describe
from provisioner.builder.request import ControllerWish, Group
from provisioner.cli.options import Request
from provisioner.cli.session import open_session
from provisioner.errors import InputError, Problem
from provisioner.runner.options import Options
from provisioner.runner.startup import start_ansible
from provisioner.runner.workspace import workspace
from provisioner.survey.openpgp import Keyring

# The site's inventory may name the bundles that it has.
NO_BUNDLE = '{"provision_bundle": [], "provision_bundle_trust": null}'


@dataclass
class Needs:
    groups: tuple[Group, ...] = ()
    controllers: tuple[ControllerWish, ...] = ()
    keys: dict[str, Keyring] = field(default_factory=dict)
    logins: dict[str, str] = field(default_factory=dict, repr=False)
    """By image."""


def needs_of_inventory(request: Request, surveys: Path | None) -> Needs:
    options = replace(request.options, extra_vars=(*request.options.extra_vars, NO_BUNDLE))
    needs, nodes = Needs(), {}
    with open_session("bundle", replace(request, options=options, as_json=True)) as session:
        from provisioner.cli.surveys import surveyed_nodes

        for record, origins, controller in surveyed_nodes(session, surveys):
            needs.keys |= origins.keys
            nodes[record.name] = record.node(), origins.model_copy(update={"keys": {}})
            wish = ControllerWish(
                python=controller.python, machine=controller.machine, libc=controller.glibc
            )
            needs.controllers = tuple(dict.fromkeys((*needs.controllers, wish)))
            if record.settings.registry_login:
                login = session.job.inputs.variables[record.name]["provision_registry_login"]
                needs.logins[record.settings.test_image] = str(login).strip()
    needs.groups = describe(nodes)
    return needs


def given_settings(options: Options) -> dict[str, object]:
    """Those of -e, where there is no inventory."""
    if not options.extra_vars:
        return {}
    alone = replace(
        options, inventory=("--extra-vars,",), extra_vars=(*options.extra_vars, NO_BUNDLE)
    )
    with workspace() as space:
        start_ansible(space)
        from provisioner.runner.inputs import read_inputs

        (settings,) = read_inputs(alone, space).settings.values()
    if settings.os_update:
        cause = "provision_os_update needs the names of the nodes' packages, which only they know."
        raise InputError(Problem(cause, "Give that setting to `provision bundle request`."))
    return carried(settings, also=tuple(settings.model_fields_set.intersection(CARRIED)))
