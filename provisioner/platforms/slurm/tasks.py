"""What each host of a Slurm cluster has to do, from what all of them are."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property, partial

from pydantic import Field

from provisioner.outcome import Finding, error, has_error, warning
from provisioner.planning.gpu.mig import declared_layout, reported
from provisioner.planning.model import Node
from provisioner.platforms.slurm import gres
from provisioner.platforms.slurm.conf import ConfText, HostList, counts, fold, gres_text
from provisioner.platforms.slurm.facts import Slurm
from provisioner.platforms.slurm.gres import Edit, Edits, Wanted
from provisioner.value import Value
from provisioner.wording import grouped, host_ranges, listed

NAME = "slurm"


def _check_host(own: Slurm) -> Iterator[Finding]:
    if own.version is None or not (own.conf or own.configless):
        lacking = "slurm.conf" if own.version else "scontrol"
        yield error(
            "slurm-missing",
            f"The host has no {lacking} that provision can find, and it does not install Slurm.",
            "Set Slurm up there, name its file in provision_slurm_conf, or take slurm out of "
            "provision_platforms.",
        )
    elif own.unreadable:
        message = f"Slurm's configuration cannot be read: {own.unreadable}."
        yield error("slurm-config-unreadable", message, "Correct that file.")
    elif own.silence:
        yield error(
            "slurm-no-controller",
            f"No Slurm controller answers{own.primary and f' at {own.primary}'}: {own.silence}",
            "Start slurmctld there. `scontrol ping` must work here, which takes the cluster's "
            "munge key and a clock that agrees.",
        )


def _unknown_node(own: Slurm) -> Finding:
    what = f"has no node {own.name}" if own.name else f"has no node for the host {own.hostname}"
    if len(own.names) > 1:
        what = f"gives this host the nodes {listed(own.names)}"
    return error(
        "slurm-node-unknown",
        f"slurm.conf {what}.",
        "Set provision_slurm_node_name, or add the line that `slurmd -C` prints to slurm.conf, "
        "and the node to a partition.",
    )


def _gpus_in_use(own: Slurm) -> Finding:
    return error(
        "slurm-gpus-in-use",
        "Slurm's files do not match the node's GPUs, and Slurm would end the jobs that have some "
        "if the files changed.",
        f"Run `scontrol update NodeName={own.name} State=DRAIN Reason=provision`, and run "
        "provision again when those jobs have ended.",
    )


def _check_wanted(own: Slurm, want: Wanted) -> Iterator[Finding]:
    split = any(device.profile for device in own.devices)
    detected = "nvml" in own.gres.parsed.detectors
    if split and not (own.constrains_devices or (detected and "nvml" in own.detectors)):
        yield warning(
            "slurm-mig-unconstrained",
            "Slurm names a job's MIG instances by number, which leads CUDA to the right ones only "
            "if the job sees no others.",
            "Set ConstrainDevices=yes in cgroup.conf, and TaskPlugin=task/cgroup in slurm.conf.",
        )
    for kind in want.gpus:
        model = re.match(r"[a-z]{1,2}\d{1,3}(?!\d)", kind.lower())
        if model and not any(model[0] in device.model for device in own.devices):
            yield warning(
                "slurm-type-misleading",
                f"Slurm calls the node's GPUs {kind}, and they are {own.devices[0].model}.",
                "The name stays, since job scripts use it. provision_slurm_gpu_type changes it.",
            )


def _is_counted(own: Slurm, gpus: dict[str, int]) -> bool:
    """Whether the running controller has these GPUs for the node."""
    seen = own.registration
    if seen is None or "gpu" not in own.live_types:
        return False
    if "INVALID_REG" in seen.states and seen.miscounted:
        return False
    # With AutoDetect, slurmd can give a type to GPUs that slurm.conf only counts.
    return sum(seen.gpus.values()) == gpus[""] if "" in gpus else seen.gpus == gpus


def lines_needed(why: str, edits: Iterable[Edit]) -> Finding:
    return error(
        "slurm-lines-needed",
        f"Slurm's files do not match the node's GPUs, and {why}.",
        " ".join(edit.instruction for edit in edits)
        + " Do so on the controller and in every copy, restart slurmctld and then this node's "
        "slurmd, and run provision again.",
    )


class ObservedHost(Value):
    """What the run knows of a host beyond its last survey."""

    verified: bool = False
    held: str = ""
    """Why the operator had drained it when the run began. Slurm can overwrite that."""


class Task(Value):
    """What one host has to do."""

    findings: tuple[Finding, ...] = ()
    gpus: dict[str, int] = Field(default_factory=dict)
    """What Slurm is to count for it."""
    edits: Edits = Edits()
    """The edits that provision may make in the files that this host reads."""
    needs: tuple[Edit, ...] = ()
    """The edits that its own GPUs need, whoever makes them."""
    by_hand: str = ""
    """Why provision cannot make those."""
    stale: bool = False
    """Whether the controller counts something else for it."""
    awaits: str = ""
    """The nodes whose devices show only after this run's other changes."""
    leads: bool = False
    led: bool = False
    """Whether its controller has a part in the run."""
    changing: dict[str, str] = Field(default_factory=dict)
    """For the controller: the NodeName of each host that it is to count anew."""


def constrain(nodes: Mapping[str, Node]) -> dict[str, Task]:
    facts = {host: nodes[host].platform_facts(Slurm) for host in sorted(nodes)}
    tasks: dict[str, Task] = {}
    for hosts in grouped((host, own.cluster) for host, own in facts.items()).values():
        cluster = _Cluster({host: nodes[host] for host in hosts}, facts)
        tasks |= {host: cluster.task(host) for host in hosts}
    return tasks


def is_unsettled(node: Node) -> bool:
    """Whether the driver or the MIG layout has yet to come."""
    instances = node.facts.fabric.mig_instances or {}
    differing = (
        (gpu := reported(node, index))
        and (gpu.mig, sorted(instances.get(index, ()))) != (bool(profiles), sorted(profiles))
        for index, profiles in declared_layout(node).items()
        if index < len(node.facts.gpus)
    )
    return bool(node.facts.gpus) and (not node.facts.smi_gpus or any(differing))


class _Cluster:
    def __init__(self, nodes: Mapping[str, Node], facts: Mapping[str, Slurm]) -> None:
        self.nodes, self.facts = nodes, facts
        self.faults = {host: list(_check_host(facts[host])) for host in nodes}
        self.primaries = [host for host in nodes if facts[host].is_primary]
        verified = [h for h in nodes if (seen := nodes[h].cluster(ObservedHost)) and seen.verified]
        # Once any host has been verified, those that have not are left out.
        self.active = dict.fromkeys(host for host in verified or nodes if not self.faults[host])
        fit = (h for h in self.primaries if h in self.active and not self.is_imaged(h))
        self.controller = next(fit, None)
        # Each is worked out once for all the hosts that have the same files.
        self.gpu_nodes, self.readers = cache(self._gpu_nodes), cache(self._readers)
        self.slurm_edits, self.gres_edits = cache(self._slurm_edits), cache(self._gres_edits)

    def is_imaged(self, host: str) -> bool:
        return bool(self.nodes[host].facts.site.image_manager)

    def gres_of(self, host: str) -> ConfText:
        """The gres.conf that its slurmd goes by."""
        own = self.facts[host]
        return self.facts[self.controller].gres if own.configless and self.controller else own.gres

    def slurm_of(self, host: str) -> ConfText:
        return self.facts[self.controller or host].slurm

    def declared(self, host: str) -> dict[str, str]:
        return self.slurm_of(host).parsed.declared

    @cached_property
    def awaited(self) -> set[str]:
        return {host for host in self.active if is_unsettled(self.nodes[host])}

    @cached_property
    def awaits(self) -> str:
        return host_ranges(self.awaited)

    @cached_property
    def wants(self) -> dict[str, Wanted]:
        """By host. A node whose driver misses a GPU is left out, so that Slurm still notices."""
        found = {}
        for host in self.active:
            node, own, declared = self.nodes[host], self.facts[host], self.declared(host)
            whole = len(node.facts.smi_gpus) == len(node.facts.gpus) and host not in self.awaited
            if whole and own.devices and own.name and own.name in declared:
                gres_conf, known = self.gres_of(host).parsed, self.slurm_of(host).parsed.gpu_types
                asked = node.settings.slurm_gpu_type
                found[host] = gres.wanted(own, gres_conf, declared[own.name], known, asked)
        return found

    @cached_property
    def by_gres(self) -> dict[ConfText, list[str]]:
        return grouped((host, self.gres_of(host)) for host in self.active)

    def _gpu_nodes(self, slurm: ConfText) -> tuple[dict[str, int], set[str]]:
        """The GPU nodes with their order in slurm.conf, and those of them outside the run."""
        names = (name for name, text in slurm.parsed.declared.items() if counts(text))
        places = {name: place for place, name in enumerate(names)}
        return places, places.keys() - {self.facts[host].name for host in self.active}

    def _readers(self, slurm: ConfText, gres_conf: ConfText) -> HostList:
        places, unseen = self.gpu_nodes(slurm)
        alike = (self.facts[host].name for host in self.by_gres[gres_conf])
        names = unseen.union(name for name in alike if name and name in places)
        return HostList(sorted(names, key=places.__getitem__))

    @cached_property
    def needs(self) -> dict[str, tuple[Edit, ...]]:
        found = {}
        for host, want in self.wants.items():
            slurm, gres_conf = self.slurm_of(host), self.gres_of(host)
            found[host] = (
                *gres.slurm_edits(slurm.parsed, {want.name: want}),
                *gres.gres_edits(gres_conf.parsed, [want], partial(self.readers, slurm, gres_conf)),
            )
        return found

    def is_stale(self, host: str) -> bool:
        return host in self.wants and not _is_counted(self.facts[host], self.wants[host].gpus)

    def by_hand(self, host: str) -> str:
        """Why provision cannot edit. Without the controller, copies of slurm.conf would differ."""
        own, want = self.facts[host], self.wants.get(host)
        if self.is_imaged(host):
            return f"{self.nodes[host].facts.site.image_manager} manages the node"
        if self.controller is None and (
            own.configless or not want or any(gres.slurm_edits(own.slurm.parsed, {want.name: want}))
        ):
            return f"the controller, {own.primary}, has no part in this run"
        return ""

    def is_in_use(self, host: str) -> bool:
        """Slurm ends the jobs that have GPUs of a node whose GPUs change."""
        registration = self.facts[host].registration
        return bool(registration and registration.gpus_in_use and self.needs.get(host))

    def lost_gpus(self, host: str) -> Finding | None:
        """Slurm keeps a node that has lost a GPU drained, and a lower count would undo that."""
        node, want = self.nodes[host], self.wants.get(host)
        if want is None or node.settings.gpu_count is not None:
            return None
        declared = self.declared(host)[want.name]
        before, now, cards = Counter(counts(declared)), Counter(want.gpus), len(node.facts.gpus)
        split = [kind for kind in before if gres.PROFILE.search(kind)]
        least = sum(n for kind, n in before.items() if kind not in split) + bool(split)
        if not (now < before or (least > cards and now.total() != before.total())):
            return None
        return error(
            "slurm-fewer-gpus",
            f"slurm.conf declares {declared}, and the node has only {gres_text(want.gpus)}.",
            f"If that is meant, set provision_gpu_count: {cards} for it. If not, power-cycle it "
            "and reseat the card, or declare its MIG instances in provision_mig.",
        )

    @cached_property
    def applied(self) -> dict[str, Wanted]:
        hindered = (self.by_hand, self.is_in_use, self.lost_gpus)
        return {h: want for h, want in self.wants.items() if not any(by(h) for by in hindered)}

    def edits(self, host: str) -> Edits:
        """Equal files get equal edits, so copies stay alike and a shared file takes no harm."""
        own = self.facts[host]
        if not own.conf or self.is_imaged(host):
            return Edits()
        of_gres = self.gres_edits(self.slurm_of(host), self.gres_of(host))
        return self.slurm_edits(own.slurm) + of_gres

    def _slurm_edits(self, slurm: ConfText) -> Edits:
        by_name = {want.name: want for want in self.applied.values()}
        return Edits.of(gres.slurm_edits(slurm.parsed, by_name))

    def _gres_edits(self, slurm: ConfText, gres_conf: ConfText) -> Edits:
        alike = [self.applied[host] for host in self.by_gres[gres_conf] if host in self.applied]
        readers = partial(self.readers, slurm, gres_conf)
        return Edits.of(gres.gres_edits(gres_conf.parsed, alike, readers))

    def task(self, host: str) -> Task:
        findings = tuple(self.faults[host] or self.findings(host))
        leads = host == self.controller
        due = (h for h in (self.applied if leads else ()) if self.needs[h] or self.is_stale(h))
        changing = {each: self.wants[each].name for each in due}
        if has_error(findings) or host not in self.active:
            return Task(findings=findings, changing=changing)
        return Task(
            findings=findings,
            gpus=self.wants[host].gpus if host in self.wants else {},
            edits=self.edits(host),
            needs=self.needs.get(host, ()),
            by_hand=self.by_hand(host),
            stale=self.is_stale(host),
            awaits=self.awaits,
            leads=leads,
            led=self.controller is not None,
            changing=changing,
        )

    def findings(self, host: str) -> Iterator[Finding]:
        node, own = self.nodes[host], self.facts[host]
        if len(self.primaries) > 1:
            yield error(
                "slurm-two-controllers",
                f"{host_ranges(self.primaries)} each run slurmctld as the primary controller of "
                f"the cluster {own.cluster}.",
                "Give all hosts the same SlurmctldHost lines, or each cluster its own ClusterName.",
            )
        elif node.facts.gpus and not (own.conf or self.controller):
            yield error(
                "slurm-node-unregistered",
                "The node is configless and its slurmd does not run, so it has no files to read.",
                "Run provision with the controller, or see `journalctl -u slurmd` and start it.",
            )
        elif node.facts.gpus and own.name not in self.declared(host):
            yield _unknown_node(own)
        elif loss := self.lost_gpus(host):
            yield loss
        elif self.is_in_use(host) and not self.by_hand(host):
            yield _gpus_in_use(own)
        elif host in self.wants:
            yield from _check_wanted(own, self.wants[host])
        if host == self.controller and (left := self.left_out(host)):
            yield warning(
                "slurm-copies-left",
                f"slurm.conf changes, and {fold(left)} have no part in this run.",
                "If they keep copies of it, give them the controller's, and restart their slurmd.",
            )

    def left_out(self, host: str) -> list[str]:
        others = [self.facts[each] for each in self.active if each != host]
        if any(own.configless for own in others) or not self.slurm_edits(self.slurm_of(host)):
            return []
        reached = {self.facts[each].name for each in self.active}
        return [name for name in self.declared(host) if name not in reached]
