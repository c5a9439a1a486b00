"""A node's disk: an overlay on the image, and a plain folder for Docker."""

import json
from pathlib import Path

from .shell import run, write


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "root"
        self.docker = folder / "docker"  # Docker's overlays cannot stack on ours.
        self._changes = folder / "changes"
        self._layer_list = folder / "layers.json"

    def create(self, layers: list[Path]) -> None:
        work = self.folder / "work"
        for folder in (self.root, self.docker, self._changes, work):
            folder.mkdir(exist_ok=True)
        names = [str(layer) for layer in layers]
        write(self._layer_list, json.dumps(names))
        # Without index and metacopy the changes stand alone as a layer. Volatile skips syncs.
        options = f"lowerdir={':'.join(names)},upperdir={self._changes},workdir={work}"
        options += ",index=off,metacopy=off,volatile"
        run("mount", "-t", "overlay", "-o", options, "overlay", self.root)

    def clone(self, snapshot: "Disk") -> None:
        run("cp", "-a", "--reflink=auto", snapshot.docker, self.docker)
        (self.docker / "engine-id").unlink(missing_ok=True)
        below = json.loads(snapshot._layer_list.read_text())
        self.create([snapshot._changes, *map(Path, below)])

    def copy_to(self, folder: Path) -> None:
        run("cp", "-a", "--reflink=auto", self._changes, self.docker, self._layer_list, folder)

    def unmount(self) -> None:
        if self.root.is_mount():
            run("umount", "--lazy", self.root)
