"""What the installer tells the operator when something is amiss."""


class InstallError(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"error: {cause}\n  Fix: {fix}")
