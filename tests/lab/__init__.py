"""Real Debian nodes with stand-in GPUs, for tests and the demo. See docs/lab.md."""

from .lab import Lab
from .node import Node
from .shell import LabError
from .spec import NodeSpec

__all__ = ["Lab", "LabError", "Node", "NodeSpec"]
