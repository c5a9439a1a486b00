"""Every use of Ansible's private API. A new release of ansible-core is checked against this file.

An action plugin's own `_task`, `_templar` and `_connection` are documented, and are not here.
"""

from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible._internal._errors._error_utils import SourceContext
from ansible.module_utils._internal._datatag import AnsibleTagHelper

__all__ = ["Origin", "SourceContext", "limit_to", "plugin_name", "vault_of", "with_tags_of"]


def with_tags_of(source: object, text: str) -> str:
    tagged: str = AnsibleTagHelper.tag_copy(source, text)
    return tagged


def vault_of(loader: Any) -> Any:
    return loader._vault


def limit_to(inventory: Any, patterns: list[str]) -> None:
    """Limit the inventory as `subset` does for a file's lines, without splitting them again."""
    inventory._subset = patterns


def plugin_name(plugin: Any) -> str:
    return str(plugin._load_name)
