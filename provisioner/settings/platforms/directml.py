"""The settings of directml."""

from typing import Annotated, Literal

from provisioner.settings import types
from provisioner.settings.platforms import PlatformSettings, matching

User = Annotated[str, matching(r"[A-Za-z_][\w.-]*", "a user's name")]
NodePath = Annotated[
    str, matching(r"~?(/[\w.+@-]+)+", "a path without spaces that starts with / or ~/")
]
Index = Annotated[
    str, matching(r"(https?://|file:/)[\w.:/~%+-]+", "an http, https or file URL with no login")
]
Adapter = Annotated[str, matching(r"\w[\w ().,/+-]*", "part of an adapter's name, such as Radeon")]


class DirectMlSettings(PlatformSettings):
    directml_user: User | None = None
    """The user who owns the DirectML environment, and as whom it is made and checked. Required."""
    directml_framework: Annotated[
        Literal["pytorch", "tensorflow", "tensorflow1"], types.Keyword
    ] = "pytorch"
    """`pytorch` (Python 3.8 to 3.12), `tensorflow` (2.10, Python 3.7 to 3.10) or `tensorflow1`
    (1.15, Python 3.6 or 3.7)."""
    directml_path: NodePath | None = None
    """The environment's folder. By default `~/directml-FRAMEWORK`, in that user's home."""
    directml_python: NodePath | None = None
    """The interpreter to make it from, such as conda's. By default the newest suitable one that
    the node has, else that its repositories offer."""
    directml_adapter: Adapter | None = None
    """Part of the GPU's name in Windows's Device Manager, in any case. The first that matches
    becomes the environment's only adapter. By default the framework chooses."""
    directml_index: Index | None = None
    """pip's index. By default, what that user's pip is set to."""
    directml_wheels: types.FilePath | None = None
    """For a run with a bundle: the path or URL of a tar file with all of the wheels, which
    becomes one of the bundle's files."""
