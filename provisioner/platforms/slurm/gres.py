"""What Slurm's files should say of a node's GPUs, and the fewest edits that make them say it."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from provisioner.platforms.slurm import conf
from provisioner.platforms.slurm.conf import Conf, HostList, Line, with_parameter
from provisioner.platforms.slurm.facts import Device, Slurm
from provisioner.value import Value
from provisioner.wording import grouped, listed

PROFILE = re.compile(r"(\dc\.)?\dg\.\d+gb.*")
MODEL = re.compile(r"(?<![a-z])(rtx_(pro_)?)?[a-z]*+\d+[a-z]*")
# These have one value for each of a line's nodes.
PARALLEL = ("NodeName", "NodeHostname", "NodeAddr", "BcastAddr")


@dataclass(frozen=True)
class Wanted:
    """What the files should say of one node."""

    name: str
    gpus: dict[str, int]
    """By type, as slurm.conf is to count them."""
    dropped: frozenset[Line]
    """The lines of gres.conf that must stop applying to it."""
    added: tuple[str, ...]
    """New lines of gres.conf, less their NodeName."""

    def gres(self, now: str) -> str:
        """Its Gres, with the other resources that `now` has."""
        if conf.counts(now) == self.gpus:
            return now
        others = (item for item in conf.items(now) if item.partition(":")[0].lower() != "gpu")
        return ",".join((conf.gres_text(self.gpus), *others))


def wanted(
    own: Slurm, gres: Conf, declared: str, known: Sequence[str], asked: str | None
) -> Wanted:
    """`known` are the cluster's GPU types. `asked` is provision_slurm_gpu_type."""
    name = own.name
    assert name is not None
    applying = gres.applying(name)
    entries = [line for line in applying if line.get("Name").lower() == "gpu"]
    have = conf.counts(declared)
    types = _types(own.devices, entries, have, known, asked)
    adopts_total = not asked and have == {"": len(types)}
    gpus = have if adopts_total else dict(Counter(types.values()))

    switches = [line for line in applying if line.get("AutoDetect")]
    local = [line for line in switches if line.get("NodeName")]
    detector = "".join(line.get("AutoDetect").lower() for line in (local or switches)[-1:])
    detected = _detects(own, detector, types)
    kept, missing = [], dict(types)
    for line in entries:
        covered = [device for device in missing if _covers(line, device)]
        right = {missing[device] for device in covered} == {line.get("Type")}
        if right and {file for device in covered for file in device.files} == set(_files(line)):
            kept.append(line)
            missing = {device: kind for device, kind in missing.items() if device not in covered}
        elif detected and not _files(line) and line.get("Type") in ("", *types.values()):
            kept.append(line)
    dropped = {line for line in entries if line not in kept}
    added = [] if detected else list(_entries(missing, entries))
    if detector not in ("", "off") and (added or _lacks_detector(own, detector)):
        # slurmd also ends if two lines give one node different values.
        added += (_without_autodetect(line) for line in local if line in kept)
        added = [f"AutoDetect=off {line}" for line in added] or ["AutoDetect=off"]
        dropped |= set(local)
    elif any(line.get("AutoDetect") for line in dropped):
        added.insert(0, f"AutoDetect={detector}")
    return Wanted(name, gpus, frozenset(dropped), tuple(added))


def _without_autodetect(line: Line) -> str:
    return " ".join(re.sub(r"(?i)\b(NodeName|AutoDetect) ?= ?\S+", "", line.text).split())


def _lacks_detector(own: Slurm, detector: str) -> bool:
    """slurmd does not start with an AutoDetect that it was built without."""
    return bool(own.detectors) and detector in ("nvml", "nvidia") and detector not in own.detectors


def _detects(own: Slurm, detector: str, types: dict[Device, str]) -> bool:
    """Whether slurmd finds these devices by itself. It needs each type to be in the name."""
    sees = ("nvml",) if any(device.profile for device in types) else ("nvml", "nvidia")
    return (
        detector in sees
        and not _lacks_detector(own, detector)
        and all(_is_in_name(kind, device) for device, kind in types.items())
    )


def _is_in_name(kind: str, device: Device) -> bool:
    """The name of a MIG instance is such as nvidia_a100_3g.20gb."""
    name = f"{device.model.partition('-')[0]}_{device.profile}" if device.profile else device.model
    return kind.lower() in name


def _files(line: Line) -> tuple[str, ...]:
    return conf.expand(line.get("File") or line.get("Files") or line.get("MultipleFiles"))


def _covers(line: Line, device: Device) -> bool:
    if device.profile or line.get("MultipleFiles"):
        return bool(line.get("MultipleFiles")) and set(_files(line)) == set(device.files)
    return device.files[0] in _files(line)


def _types(
    devices: Sequence[Device],
    entries: Sequence[Line],
    have: dict[str, int],
    known: Sequence[str],
    asked: str | None,
) -> dict[Device, str]:
    """A type that the node has stays, since job scripts name it."""
    own = list(filter(None, have if any(have) else (line.get("Type") for line in entries)))
    newly_split = any(device.profile for device in devices) and have != {"": len(devices)}
    if have and not (own or asked or newly_split):
        return dict.fromkeys(devices, "")
    one_model = len({device.model for device in devices}) == 1

    def type_of(device: Device) -> str:
        if asked and not device.profile:
            return asked
        given = [line.get("Type") for line in entries if _covers(line, device)]
        # slurm.conf has the last word: slurmd ignores a GPU of a type that it does not declare.
        given = [kind for kind in given if kind in have or not any(have)]
        fitting = sorted((k for k in own if _is_in_name(k, device)), key=len, reverse=True)
        if device.profile:
            given = [kind for kind in given if _profile(kind) in ("", device.profile)]
            options = [*given, *(k for k in (*own, *known) if _profile(k) == device.profile)]
            return next(filter(None, options), device.profile)
        model = match[0] if (match := MODEL.search(device.model)) else device.model
        peers = (kind for kind in known if model in kind.lower() and _is_in_name(kind, device))
        options = [*given, *fitting, *(own if one_model else ()), *peers]
        return next((kind for kind in options if kind and not _profile(kind)), model)

    return {device: type_of(device) for device in devices}


def _profile(kind: str) -> str:
    return match[0] if (match := PROFILE.search(kind)) else ""


def _entries(missing: dict[Device, str], old: Sequence[Line]) -> Iterator[str]:
    """New lines of gres.conf, which keep the old Flags and each GPU's Cores."""
    flags = next(filter(None, (line.get("Flags") for line in old)), "")
    alike: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for device, kind in missing.items():
        old_cores = (line.get("Cores") for line in old if device.files[0] in _files(line))
        key = kind, next(old_cores, ""), device.files[1:]
        alike.setdefault(key, []).append(device.files[0])
    for (kind, cores, more), files in alike.items():
        where = {"MultipleFiles": ",".join((*files, *more))} if more else {"File": conf.fold(files)}
        parameters = {"Name": "gpu", "Type": kind, **where, "Cores": cores, "Flags": flags}
        yield " ".join(f"{key}={value}" for key, value in parameters.items() if value)


class Edit(Value):
    file: str
    old: str | None
    """The line to replace. None adds to the file's end."""
    new: tuple[str, ...]

    @property
    def instruction(self) -> str:
        new = listed((f"`{line}`" for line in self.new), most=len(self.new))
        if self.old is None:
            return f"Add {new} to {self.file}."
        if new:
            return f"In {self.file}, replace `{self.old}` with {new}."
        return f"In {self.file}, remove `{self.old}`."


class Edits(Value):
    """Every host gets the edits for all hosts, so they are kept as text that all can share."""

    files: tuple[str, ...] = ()
    packed: tuple[str, ...] = ()
    """Lists of edits, in JSON."""

    @classmethod
    def of(cls, edits: Iterable[Edit]) -> Self:
        plain = [edit.model_dump() for edit in edits]
        files = tuple(dict.fromkeys(edit["file"] for edit in plain))
        return cls(files=files, packed=(json.dumps(plain),) if plain else ())

    def __add__(self, other: Self) -> Self:
        files = tuple(dict.fromkeys(self.files + other.files))
        return type(self)(files=files, packed=self.packed + other.packed)

    def __bool__(self) -> bool:
        return bool(self.packed)

    def unpacked(self) -> list[dict[str, object]]:
        return [edit for text in self.packed for edit in json.loads(text)]


def slurm_edits(slurm: Conf, wants: Mapping[str, Wanted]) -> Iterator[Edit]:
    if not wants:
        return
    types = slurm.types_line
    if types is None:
        yield Edit(file="slurm.conf", old=None, new=("GresTypes=gpu",))
    elif "gpu" not in (have := types.get("GresTypes").split(",")):
        new = with_parameter(types.text, "GresTypes", ",".join(filter(None, ("gpu", *have))))
        yield Edit(file=types.file, old=types.text, new=(new,))
    changes: dict[int, dict[str, str]] = {}
    for name, want in wants.items():
        for number in slurm.naming(name):
            now = slurm.node_gres.get(number)
            if now is not None and want.gres(now) != now:
                changes.setdefault(number, {})[name] = want.gres(now)
    for number in sorted(changes):
        line = slurm.lines[number]
        lines = _split(line, slurm.node_gres[number], changes[number])
        yield Edit(file=line.file, old=line.text, new=tuple(lines))


def _split(line: Line, now: str, changes: Mapping[str, str]) -> Iterator[str]:
    """Split a NodeName line by Gres. The nodes keep their order, by which Slurm places jobs."""
    lists = {key: conf.host_list(line.get(key)) for key in PARALLEL} | {
        "Port": conf.host_list(conf.ports(line))
    }
    names = lists["NodeName"].names
    values = {index: changes[names[index]] for index in lists["NodeName"].indexes(changes)}
    # Each of the stretches between these has one Gres.
    bounds = sorted({0, len(names), *values, *(index + 1 for index in values)})
    stretches = itertools.pairwise(bounds)
    for gres, alike in itertools.groupby(stretches, lambda each: values.get(each[0], now)):
        run = list(alike)
        text, start, end = line.text, run[0][0], run[-1][1]
        for key, each in lists.items():
            if len(each.names) >= len(names) > end - start:
                text = with_parameter(text, key, each.part(start, end))
        yield text if gres == now else with_parameter(text, "Gres", gres)


def gres_edits(
    gres: Conf, wants: Sequence[Wanted], readers: Callable[[], HostList]
) -> Iterator[Edit]:
    """`readers` are the GPU nodes that may read this file. A line without NodeName is for all."""
    leaving = grouped((each.name, line) for each in wants for line in each.dropped)
    for line in sorted(leaving, key=gres.order.__getitem__):
        hosts = line.get("NodeName")
        rest = (conf.host_list(hosts) if hosts else readers()).without(set(leaving[line]))
        text = line.text if hosts else f"NodeName=all {line.text}"
        new = (with_parameter(text, "NodeName", rest),) if rest else ()
        yield Edit(file=line.file, old=line.text, new=new)
    alike = grouped((each.name, each.added) for each in wants)
    added = (
        f"NodeName={conf.fold(names)} {line}" for lines, names in alike.items() for line in lines
    )
    if lines := tuple(added):
        yield Edit(file="gres.conf", old=None, new=lines)
