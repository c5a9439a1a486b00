"""The settings that are secret.

Settings, plans and logs hold a placeholder in place of each. The secret itself is put in only on
the node, which gets it over standard input.
"""

from collections.abc import Callable, Mapping
from typing import Annotated
from urllib.parse import quote

from pydantic import BeforeValidator

from provisioner.settings.pem import private_key

PROXY_LOGIN = "provision-secret:proxy"
REGISTRY_LOGIN = "provision-secret:registry"
SIGNING_KEY = "provision-secret:signing-key"


def _login(value: object) -> str:
    if not isinstance(value, str) or ":" not in value[1:] or not value.strip().isprintable():
        raise ValueError("must be user:password, in quotes")
    return value.strip()


def _url_login(value: object) -> str:
    user, _, password = _login(value).partition(":")
    return f"{quote(user, safe='')}:{quote(password, safe='')}"


VARIABLES: dict[str, tuple[str, Callable[[object], str]]] = {
    "provision_proxy_login": (PROXY_LOGIN, _url_login),
    "provision_registry_login": (REGISTRY_LOGIN, _login),
    "provision_signing_key": (SIGNING_KEY, private_key),
}


def by_placeholder(values: Mapping[str, object]) -> dict[str, str]:
    """`values` are some of the VARIABLES, which have passed validation."""
    return {VARIABLES[name][0]: VARIABLES[name][1](value) for name, value in values.items()}


def _hidden(variable: str) -> BeforeValidator:
    placeholder, read = VARIABLES[variable]
    return BeforeValidator(lambda value: (value == placeholder or read(value)) and placeholder)


ProxyLogin = Annotated[str, _hidden("provision_proxy_login")]
RegistryLogin = Annotated[str, _hidden("provision_registry_login")]
SigningKey = Annotated[str, _hidden("provision_signing_key")]
