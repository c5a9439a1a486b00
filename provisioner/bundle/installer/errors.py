"""What the installer tells the operator when something is amiss."""

import sys


class InstallError(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"error: {cause}\n  Fix: {fix}")


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:400]
