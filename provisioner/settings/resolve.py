"""Resolve settings from Ansible's host variables, for the command and the playbooks alike."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.loader import connection_loader

from provisioner.ansible_private import Origin
from provisioner.errors import InputError, Problem
from provisioner.settings import secrets
from provisioner.settings.model import Settings
from provisioner.settings.validate import InvalidSettings, cannot_be, is_setting, validate
from provisioner.wording import excerpt, host_ranges

# Evaluated early too: a missing vault password is bad input, not a failure of each node.
CONNECTION_VARIABLES = {
    "ansible_connection",
    "ansible_host",
    "ansible_port",
    "ansible_user",
    "ansible_password",
    "ansible_ssh_pass",
    "ansible_ssh_private_key_file",
    "ansible_become_password",
    "ansible_become_pass",
}
VAULT_FIX = "Give the right vault password with --ask-vault-pass or --vault-password-file."


def resolve(
    hostvars: Mapping[str, Mapping[str, Any]],
    hosts: Iterable[str],
    look: Callable[[str, Mapping[str, Any]], None] | None = None,
) -> dict[str, Settings]:
    """Every host's settings. Raises one InputError for all that is wrong with any of them.

    `look` is shown each host's variables, which are costly to gather twice.
    """
    resolved: dict[str, Settings] = {}
    hosts_by_problem: dict[tuple[str, Problem], list[str]] = {}
    for host in hosts:
        variables = hostvars[host]
        if look:
            look(host, variables)
        values, problems = _evaluate(variables)
        try:
            resolved[host] = validate(values)
        except InvalidSettings as invalid:
            problems |= invalid.problems
        for name, problem in problems.items():
            place = location(next(key for key in variables if key == name))
            hosts_by_problem.setdefault((place, problem), []).append(host)
    if hosts_by_problem:
        raise InputError(
            *(
                Problem(
                    f"{host_ranges(names)}: {problem.cause}" + (f" See {place}." if place else ""),
                    problem.fix,
                )
                for (place, problem), names in hosts_by_problem.items()
            )
        )
    return resolved


def location(value: object) -> str:
    """The file and line that Ansible read a value from, if it knows."""
    origin = value if isinstance(value, Origin) else Origin.get_tag(value)
    if origin is None or not origin.path:
        return ""
    return f"{origin.path}, line {origin.line_num}" if origin.line_num else str(origin.path)


def is_vault_error(failure: AnsibleError) -> bool:
    return any(word in str(failure).lower() for word in ("decrypt", "vault secret"))


def connection_problem(name: str, value: object) -> Problem | None:
    if name == "ansible_port" and value is not None and not str(value).strip().isdigit():
        return Problem(f"ansible_port {cannot_be(value)}.", "It must be a port number.")
    if name == "ansible_connection" and not connection_loader.has_plugin(str(value)):
        return Problem(f"Ansible has no connection {value!r:.40}.", "Use ssh or local.")
    return None


def _evaluate(variables: Mapping[str, Any]) -> tuple[dict[str, object], dict[str, Problem]]:
    values: dict[str, object] = {}
    problems: dict[str, Problem] = {}
    for name in map(str, variables):
        if not is_setting(name) and name not in CONNECTION_VARIABLES:
            if (meant := name.lower()) in CONNECTION_VARIABLES and meant not in variables:
                problems[name] = Problem(f"Ansible would ignore {name}.", f"Write it as {meant}.")
            continue
        try:
            value = plain(variables[name])
        except AnsibleError as failure:
            problems[name] = _not_evaluated(name, failure)
        else:
            if is_setting(name):
                values[name] = value
            elif problem := connection_problem(name, value):
                problems[name] = problem
    return values, problems


def _not_evaluated(name: str, failure: AnsibleError) -> Problem:
    cause = f"{name} cannot be evaluated: {excerpt(str(failure))}"
    if is_vault_error(failure):
        return Problem(cause, VAULT_FIX)
    if name not in secrets.VARIABLES and "_pass" not in name:
        return Problem(cause, "Correct its Jinja expression.")
    # Jinja's own words would quote the secret.
    what = "uses an undefined variable" if "undefined" in cause else "is not valid Jinja"
    fix = "Correct the expression. If the braces are part of the secret, put !unsafe before it."
    return Problem(f"{name} {what}.", fix)


def plain(value: object) -> object:
    """Convert Ansible's subclasses of the built-in types to those types."""
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, str):
        return "".join(value)
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    return value
