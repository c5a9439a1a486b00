"""How Ansible would log in to a host and become root there, from the same sources."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ansible import constants
from ansible.cli import CLI
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.loader import become_loader, connection_loader, shell_loader

from provisioner.ansible_private import plugin_name
from provisioner.errors import InputError, Problem
from provisioner.runner.inputs import Inputs
from provisioner.runner.options import Options
from provisioner.runner.plugins import short_name
from provisioner.settings import secrets
from provisioner.settings.model import Settings
from provisioner.settings.resolve import VAULT_FIX, is_vault_error
from provisioner.wording import excerpt


@dataclass(frozen=True)
class Login:
    host: str
    arguments: tuple[str, ...] = ()
    """What Ansible gives ssh before the host, in its order: the first value of an option wins."""
    program: str = "ssh"
    timeout: int = 10
    password: str | None = field(default=None, repr=False)
    key_text: str | None = field(default=None, repr=False)
    key_passphrase: str | None = field(default=None, repr=False)
    key_file: str | None = None
    """The one that the operator named, which is among the arguments too."""


@dataclass(frozen=True)
class Become:
    """One of Ansible's become plugins, with a host's options."""

    plugin: Any = field(repr=False)
    shell: Any = field(repr=False)
    password: str | None = field(repr=False)

    def command(self, command: str) -> str:
        return str(self.plugin.build_become_command(command, self.shell))

    def asks(self, text: bytes) -> bool:
        return bool(self.plugin.expect_prompt() and self.plugin.check_password_prompt(text))


@dataclass(frozen=True)
class Target:
    name: str
    settings: Settings
    connection: str
    login: Login
    become: Become | None = None
    """None where ansible_become is off."""
    python: str | None = None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Those of the settings, by placeholder."""


def targets_of(inputs: Inputs, options: Options) -> list[Target]:
    connection_loader.get("ssh", class_only=True)  # which defines its options
    flags = {
        "remote_user": options.user,
        "private_key_file": options.private_key,
        "timeout": options.timeout,
        "ssh_common_args": options.ssh_common_args,
        "password": inputs.login_password or _from_file(constants.CONNECTION_PASSWORD_FILE),
        "become_pass": inputs.sudo_password or _from_file(constants.BECOME_PASSWORD_FILE),
    }
    connection = "local" if inputs.local else options.connection or constants.DEFAULT_TRANSPORT
    return [_target(name, inputs, flags, connection) for name in inputs.hosts]


def _from_file(path: str | None) -> str | None:
    try:
        return str(CLI.get_password_from_file(path)) if path else None
    except AnsibleError as failure:
        cause = f"The password file of your Ansible configuration: {excerpt(str(failure))}"
        raise InputError(Problem(cause, "Correct it, or take it out of ansible.cfg.")) from None


def _target(name: str, inputs: Inputs, flags: Mapping[str, object], connection: str) -> Target:
    variables, settings = inputs.variables[name], inputs.settings[name]
    try:
        values = {each: variables.get(each) for each in secrets.needed(settings)}
        return Target(
            name=name,
            settings=settings,
            connection=short_name(str(variables.get("ansible_connection") or connection)),
            login=_login(variables, flags),
            become=_become(variables, flags),
            python=_interpreter(variables.get("ansible_python_interpreter")),
            secrets=secrets.by_placeholder({k: _text(v) for k, v in values.items() if v}),
        )
    except (AnsibleError, TypeError, ValueError) as failure:
        vault = isinstance(failure, AnsibleError) and is_vault_error(failure)
        problem = Problem(
            f"{name}: its connection settings cannot be read: {excerpt(str(failure))}",
            VAULT_FIX if vault else "Correct its ansible_ variables, or --ssh-common-args.",
        )
        raise InputError(problem) from None


def _login(variables: Mapping[str, Any], flags: Mapping[str, object]) -> Login:
    def option(name: str) -> Any:
        value, origin = constants.config.get_config_value_and_origin(
            name, plugin_type="connection", plugin_name="ssh", variables=variables
        )
        return value if str(origin).startswith("var") else flags.get(name) or value

    key_text, key_file = _text(option("private_key")), _text(option("private_key_file"))
    key_file = os.path.expanduser(key_file) if key_file and not key_text else None
    user, timeout = option("remote_user"), int(option("timeout"))
    own = {
        "StrictHostKeyChecking": "no" if option("host_key_checking") is False else None,
        "Port": option("port"),
        "IdentityFile": key_file and f'"{key_file}"',
        "User": user and f'"{user}"',
        "ConnectTimeout": timeout,
    }
    arguments = (
        *shlex.split(option("ssh_args") or ""),
        *(f"-o{name}={value}" for name, value in own.items() if value),
        *shlex.split(option("ssh_common_args") or ""),
        *shlex.split(option("ssh_extra_args") or ""),
    )
    return Login(
        host=str(option("host")),
        arguments=arguments,
        program=str(option("ssh_executable")),
        timeout=timeout,
        password=_text(option("password")),
        key_text=key_text,
        key_passphrase=_text(option("private_key_passphrase")),
        key_file=key_file,
    )


def _become(variables: Mapping[str, Any], flags: Mapping[str, object]) -> Become | None:
    wanted = variables.get("ansible_become")
    if wanted is not None and not boolean(wanted):
        return None
    method = variables.get("ansible_become_method") or constants.DEFAULT_BECOME_METHOD
    plugin = become_loader.get(str(method))
    if plugin is None:
        raise ValueError(f"Ansible has no become method {method!r:.40}.")
    names = constants.config.get_plugin_vars("become", plugin_name(plugin))
    plugin.set_options(
        task_keys={"become_pass": flags["become_pass"]} if flags["become_pass"] else {},
        var_options={name: variables[name] for name in names if name in variables},
    )
    shell = shell_loader.get("sh")
    shell.executable = "/bin/sh"
    return Become(plugin, shell, _text(plugin.get_option("become_pass")))


def _text(value: object) -> str | None:
    return None if value in (None, "") else "".join(str(value))


def _interpreter(value: object) -> str | None:
    text = _text(value)
    try:
        shlex.split(text or "")
    except ValueError:
        raise ValueError("ansible_python_interpreter has a quote that is not closed.") from None
    return text
