"""A node's disk: an overlay on the image, and plain folders for the container engines."""

import json
from pathlib import Path

from .shell import run, write

# Under /var/lib. The engines' overlays cannot stack on ours.
STORES = ("docker", "containers", "containerd")


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "root"
        self.stores = [folder / name for name in STORES]
        self._changes = folder / "changes"
        self._layer_list = folder / "layers.json"

    def create(self, layers: list[Path]) -> None:
        work = self.folder / "work"
        for folder in (self.root, *self.stores, self._changes, work):
            folder.mkdir(exist_ok=True)
        names = [str(layer) for layer in layers]
        write(self._layer_list, json.dumps(names))
        # Without index and metacopy the changes stand alone as a layer. Volatile skips syncs.
        options = f"lowerdir={':'.join(names)},upperdir={self._changes},workdir={work}"
        options += ",index=off,metacopy=off,volatile"
        run("mount", "-t", "overlay", "-o", options, "overlay", self.root)

    def clone(self, snapshot: "Disk") -> None:
        run("cp", "-a", "--reflink=auto", *snapshot.stores, self.folder)
        (self.folder / "docker/engine-id").unlink(missing_ok=True)
        below = json.loads(snapshot._layer_list.read_text())
        self.create([snapshot._changes, *map(Path, below)])

    def copy_to(self, folder: Path) -> None:
        run("cp", "-a", "--reflink=auto", self._changes, *self.stores, self._layer_list, folder)

    def unmount(self) -> None:
        if self.root.is_mount():
            run("umount", "--lazy", self.root)
