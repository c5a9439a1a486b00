"""Which parts of a node are measured, by which tests, and whether the operator has allowed it."""

from collections.abc import Iterator, Mapping

from provisioner.checks.nvlinks import are_disabled, has_switches
from provisioner.checks.ports import gigabits
from provisioner.outcome import Change, Finding, warning
from provisioner.planning.acceptance.model import TITLES, Gpu, OwnTest, Port, Subject
from provisioner.planning.fleet.consent import work_on
from provisioner.planning.gpu.rdma import outward_ipv4, picked
from provisioner.settings.acceptance import AcceptSettings
from provisioner.settings.model import Settings
from provisioner.survey.facts import Facts
from provisioner.survey.sections import RawPort
from provisioner.wording import counted, duration, listed

# Many a management port can do RDMA too, on a network that is not set up for it.
SLOWEST_ROCE = 100
DRAIN, LOAD = "accept-drain", "accept-load"


def port_name(port: RawPort) -> str:
    return port.name.replace(" port ", ":")


def is_up(port: RawPort) -> bool:
    return port.state.endswith(": ACTIVE")


def ports_of(facts: Facts, settings: AcceptSettings) -> list[RawPort]:
    """Those that are meant for jobs, whether or not they are up."""
    own = [
        port
        for port in facts.links.ports or ()
        if port.name.partition(" ")[0] in facts.fabric.rdma.adapters
    ]
    if named := set(settings.accept_ports):
        return [port for port in own if named & {port_name(port), port.name.partition(" ")[0]}]
    infiniband = [port for port in own if port.link_layer == "InfiniBand"]
    roce = [p for p in own if p.link_layer == "Ethernet" and gigabits(p) >= SLOWEST_ROCE]
    return roce if any(map(is_up, roce)) and not any(map(is_up, infiniband)) else infiniband


def _address(facts: Facts) -> str | None:
    """Where perftest's client finds the node. The ports under test do not carry that."""
    network = facts.fabric.network
    chosen = picked(network) if network.nccl_interfaces else None
    usable = sorted(outward_ipv4(network), key=lambda each: each != chosen)
    return usable[0].address if usable else None


def _carried(port: RawPort) -> float:
    """In Gb/s. Up to QDR, the rate counts the ten bits that each byte takes on the wire."""
    return gigabits(port) * (0.8 if port.rate.endswith(("SDR)", "DDR)", "QDR)")) else 1)


def subject_of(
    name: str, facts: Facts, settings: Settings, baseline: Mapping[str, float]
) -> Subject:
    # A vGPU has the id of its card, and only a share of the card's speed.
    models = {gpu.address: "vgpu" if gpu.is_virtual else gpu.device_id for gpu in facts.gpus}
    gpus = (
        Gpu(
            address=gpu.address,
            uuid=gpu.uuid,
            device_id=models[gpu.address],
            name=gpu.name,
            lanes=facts.health.slot_widths.get(gpu.address),
        )
        for gpu in facts.smi_gpus
        if gpu.uuid and gpu.address in models and not (gpu.mig or gpu.errors)
    )
    ports = tuple(
        Port(name=port_name(port), board=port.board, gigabits=_carried(port))
        for port in ports_of(facts, settings)
        if is_up(port)
    )
    links = (facts.links.nvlinks or {}).values()
    nvlinked = any(any(each.values()) for each in links) and not are_disabled(facts)
    return Subject(
        name=name,
        settings=AcceptSettings(**settings.model_dump(include=set(AcceptSettings.model_fields))),
        gpus=tuple(gpus),
        ports=ports,
        has_ports=bool(ports_of(facts, settings)),
        switched=nvlinked and (has_switches(facts) or any(g.fabric_state for g in facts.smi_gpus)),
        nvlinked=nvlinked,
        address=_address(facts),
        networked=bool(ports or settings.training) and "between-nodes" not in settings.accept_skip,
        has_rdma=bool(ports or (settings.training and facts.fabric.rdma.adapters)),
        baseline=dict(baseline),
    )


def own_tests(subject: Subject) -> list[OwnTest]:
    several = len(subject.gpus) > 1
    applies: dict[OwnTest, bool] = {
        "copies": True,
        "pattern": True,
        "peer-copies": several,
        "matmul": True,
        # With one GPU it shows that NCCL works, on which network, and how much memory it has.
        "nccl": several or subject.networked,
        "rdma": bool(subject.ports),
    }
    return [test for test, is_due in applies.items() if is_due and not subject.skips(test)]


def changes_of(subject: Subject, facts: Facts, settings: Settings) -> Iterator[Change]:
    if facts.schedulers or settings.drain_command or "determined" in settings.platforms:
        stays = ", and leave it drained if a part is bad" if settings.drain_faulty else ""
        yield Change(id=DRAIN, summary=f"Drain the node while it is measured{stays}")
    lasting = f" for {duration(settings.accept_duration)}"
    tests = [TITLES[test] + (lasting if test == "matmul" else "") for test in own_tests(subject)]
    tests += ["the links to other nodes"] if subject.networked else []
    gpus = counted(len(subject.gpus), "GPU")
    yield Change(id=LOAD, summary=f"Put {gpus} under full load: {listed(tests) or 'no test'}")


def busy(why: str) -> Finding:
    return warning(
        "accept-busy",
        f"The node was not measured in full, since {why}.",
        "Run again when it is idle. `provision drain -l NODE --reason TEXT --wait` waits for a "
        "scheduler's jobs.",
    )


def hindrance(facts: Facts, is_allowed: bool) -> Finding | None:
    """A load on its other GPUs would slow a job, so one busy GPU spares the whole node."""
    jobs = [f"the GPU process {name}" for name in facts.gpu_processes]
    if jobs := [*jobs, *map(str, facts.activity.of("slurm"))]:
        return busy(f"it runs {listed(jobs, most=4)}")
    if not is_allowed and (work := listed(work_on(facts), most=4)):
        message = f"The node is serving ({work}), and would be under full load. It was left alone."
        return warning("approval-needed", message, "Run again with --yes when that is acceptable.")
    return None
