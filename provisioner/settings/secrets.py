"""The settings that are secret.

Settings, plans and logs hold a placeholder in place of each. The secret itself is put in only on
the node, which gets it over standard input.
"""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from pydantic import BeforeValidator

from provisioner.settings.pem import private_key

if TYPE_CHECKING:
    from provisioner.settings.model import Settings

PROXY_LOGIN = "provision-secret:proxy"
REGISTRY_LOGIN = "provision-secret:registry"
SIGNING_KEY = "provision-secret:signing-key"
DETERMINED_ADMIN = "provision-secret:determined-admin"
DETERMINED_DATABASE = "provision-secret:determined-database"
# These two run on the controller, and no node is sent them.
COMMANDS = ("provision_drain_command", "provision_resume_command")


def _login(value: object) -> str:
    if not isinstance(value, str) or ":" not in value[1:] or not value.strip().isprintable():
        raise ValueError("must be user:password, in quotes")
    return value.strip()


def _url_login(value: object) -> str:
    user, _, password = _login(value).partition(":")
    return f"{quote(user, safe='')}:{quote(password, safe='')}"


def _password(value: object) -> str:
    """Check it by the rule of Determined's own client."""
    kinds = ("[A-Z]", "[a-z]", "[0-9]", ".{8}")
    if not (isinstance(value, str) and all(re.search(kind, value) for kind in kinds)):
        raise ValueError(
            "must have 8 characters or more, with a capital, a small letter and a digit"
        )
    if not value.isprintable():
        raise ValueError("must be one line, with no line break at its end")
    return value


def _url_password(value: object) -> str:
    """Determined puts it in a URL without escaping it."""
    if not re.fullmatch(r"[\w.~-]+", password := _password(value), re.ASCII):
        raise ValueError("may have only letters, digits and . _ ~ -")
    return password


def _command(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("must be a shell command, in quotes")
    return value


VARIABLES: dict[str, tuple[str, Callable[[object], str]]] = {
    "provision_proxy_login": (PROXY_LOGIN, _url_login),
    "provision_registry_login": (REGISTRY_LOGIN, _login),
    "provision_signing_key": (SIGNING_KEY, private_key),
    "provision_determined_admin_password": (DETERMINED_ADMIN, _password),
    "provision_determined_database_password": (DETERMINED_DATABASE, _url_password),
    "provision_drain_command": ("provision-secret:drain-command", _command),
    "provision_resume_command": ("provision-secret:resume-command", _command),
}


def needed(settings: "Settings") -> list[str]:
    """The VARIABLES that a node with these settings may be sent."""
    is_master = "determined" in settings.platforms and settings.determined_master
    sent = (name for name in VARIABLES if name not in COMMANDS)
    return [name for name in sent if is_master or not name.startswith("provision_determined_")]


def by_placeholder(values: Mapping[str, object]) -> dict[str, str]:
    """`values` are some of the VARIABLES, which have passed validation."""
    return {VARIABLES[name][0]: VARIABLES[name][1](value) for name, value in values.items()}


def _hidden(variable: str) -> BeforeValidator:
    placeholder, read = VARIABLES[variable]
    return BeforeValidator(lambda value: (value == placeholder or read(value)) and placeholder)


ProxyLogin = Annotated[str, _hidden("provision_proxy_login")]
RegistryLogin = Annotated[str, _hidden("provision_registry_login")]
SigningKey = Annotated[str, _hidden("provision_signing_key")]
DeterminedAdmin = Annotated[str, _hidden("provision_determined_admin_password")]
DeterminedDatabase = Annotated[str, _hidden("provision_determined_database_password")]
DrainCommand = Annotated[str, _hidden("provision_drain_command")]
ResumeCommand = Annotated[str, _hidden("provision_resume_command")]
