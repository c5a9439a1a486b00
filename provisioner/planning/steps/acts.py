"""What `gpu.provision.run` carries out."""

from pydantic import Field

from provisioner.planning.steps.base import Argv, File
from provisioner.value import Value


class Line(Value):
    """Text for a file that is the site's, whose other lines, owner and mode stay."""

    path: str
    text: str
    """Empty to take out all that `replaces` matches."""
    replaces: str = ""
    """A pattern for the start of the line that it replaces: the last, if there are several."""
    first: bool = False
    """Whether it goes to the top, and all that match are taken out."""
    readable: bool = False
    """Whether every user must be able to read the file."""


class Act(Value):
    """A command, or else files to write and to remove."""

    name: str = ""
    """What a failure calls it, in place of the task's name."""
    argv: Argv = ()
    write: tuple[File, ...] = ()
    remove: tuple[str, ...] = ()
    lines: tuple[Line, ...] = ()
    environment: dict[str, str] = Field(default_factory=dict)
    ok: tuple[int, ...] | None = (0,)
    """The exit statuses that are no failure. None for all."""
    expect: str = ""
    """A pattern that its output must have."""
    changes: bool = True
    busy: str = ""
    """A pattern for what it says while another program has its lock."""
    patience: int = 0
    """For how many seconds it is then tried again."""
    item: str | None = None
    """What it works on, for a failure's message."""
    output: str = ""
    """The option that names the file it writes. It is given a draft, which then becomes `item`."""
    settle: str | None = None
    """In place of all else: a folder of package lists, for `provisioner.node.lists.settle`."""
    transaction: bool = False
    """In place of all else: have the journal say so until the acts that follow have ended."""
    when: bool = True
    each: tuple[str | Argv, ...] | None = None
    """Makes it one command for each of these, which follows `argv`."""

    def expanded(self) -> list["Act"]:
        """Empty if there is nothing to do."""
        if not self.when:
            return []
        if self.each is None:
            files = self.write or self.remove or self.lines
            return [self] if self.argv or files or self.settle or self.transaction else []
        return [self.model_copy(update={"each": None} | self._for(item)) for item in self.each]

    def _for(self, item: str | Argv) -> dict[str, object]:
        if not isinstance(item, str):
            return {"argv": (*self.argv, *item)}
        return {"argv": self.argv if self.output else (*self.argv, item), "item": item}
