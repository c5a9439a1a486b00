"""WML CE: read and change a release from the controller, and check that its pods have GPUs."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from provisioner.outcome import Finding, error, info, warning
from provisioner.planning.platforms import Member
from provisioner.platforms.kubernetes import observe
from provisioner.platforms.kubernetes.apply import VERIFY_TIMEOUT, polls
from provisioner.platforms.kubernetes.facts import Object, observed_node
from provisioner.platforms.kubernetes.kubectl import DEADLINE, Done, KubectlFailed
from provisioner.platforms.kubernetes.objects import NAMESPACE, OURS
from provisioner.platforms.kubernetes.observe import is_ready, last_warning, node_of, why_stuck
from provisioner.platforms.wmlce.facts import Chart, ObservedRelease, Release, Team, release_of
from provisioner.platforms.wmlce.helm import Helm, chart_of, wanted_version
from provisioner.platforms.wmlce.plan import KEYS
from provisioner.platforms.wmlce.values import LABEL, PLUGIN, PLUGIN_LABEL, all_values
from provisioner.settings.platforms.wmlce import Mode
from provisioner.stages.platforms import Stage
from provisioner.stages.remote_call import RemoteCall
from provisioner.stages.state import Record
from provisioner.value import Value
from provisioner.wording import counted, excerpt, grouped, listed

# Prints only the names of a Secret's entries, so that the key itself is never read.
ENTRY_NAMES = "go-template={{.kind}}{{range $name, $_ := .data}} {{$name}}{{end}}"
# Less than any CUDA context takes. In a container nvidia-smi may list no process.
IDLE_MIB = 100
# With InfiniBand a pod sees the host's processes too. Its own are those with its root mount.
OWN_PROCESSES = (
    "read -r own </proc/self/mountinfo || exit; for p in /proc/[0-9]*; do "
    '{ read -r root <$p/mountinfo && [ "$root" = "$own" ] && read -r name <$p/comm '
    '&& echo "$name"; } 2>/dev/null; done; :'
)
# What IBM's chart starts, its probe, and a login.
IDLE_PROGRAMS = frozenset({"bash", "nvidia-smi", "sh", "sshd", "sshd-session", "sudo", "tail"})
SCRIPT = (
    'exec timeout "$0" ddlrun "$@" --hostfile /wmlce/config/hostfile '
    'python "$CONDA_PREFIX/tf_cnn_benchmarks/tf_cnn_benchmarks.py" '
    "--model resnet50 --batch_size 64 --variable_update=ddl"
)
TIMED_OUT = 124
HINTS = {
    "Image": "Let the nodes reach the image's registry, or correct provision_wmlce_image.",
    "Insufficient nvidia": "Each pod needs all of a node's GPUs: end the pods that hold some.",
    "Insufficient": "Have the nodes offer it. For RDMA, see provision_wmlce_rdma_resource.",
    "free ports": "Choose another provision_wmlce_ssh_port.",
    "forbidden": "Have the cluster's administrator grant the chart's security policy or SCC.",
    "didn't match": "The chart's affinity, or resources.gputype, keeps the pods off these nodes.",
}


def _offers(node: Object, resource: str) -> bool:
    return bool(node.get("status", {}).get("allocatable", {}).get(resource, "0") != "0")


def _is_rolled_out(workers: Object) -> bool:
    status, wanted = workers.get("status", {}), workers["spec"]["replicas"]
    counts = (status.get(name, 0) for name in ("replicas", "updatedReplicas", "readyReplicas"))
    current = status.get("observedGeneration", 0) >= workers["metadata"]["generation"]
    return current and all(count == wanted for count in counts)


class Cluster:
    """Every method but `look` may raise KubectlFailed."""

    def __init__(self, record: Record) -> None:
        self.record, self.settings = record, record.settings
        self.helm = Helm.of(record.settings)
        self.kubectl, self.namespace = self.helm.kubectl, self.helm.namespace

    def look(self) -> ObservedRelease:
        try:
            return self._look()
        except KubectlFailed as failed:
            return ObservedRelease(failure=failed.finding)

    def workers(self) -> list[Object]:
        """The release's StatefulSets. Helm before 3.2 leaves only the chart's labels on them."""

        def owner(metadata: Object) -> object:
            labels = metadata.get("labels", {})
            charts = labels.get("heritage") in ("Tiller", "Helm") and labels.get("release")
            return metadata.get("annotations", {}).get("meta.helm.sh/release-name") or charts

        found = self.kubectl.items("statefulsets", self.namespace)
        return [each for each in found if owner(each["metadata"]) == self.helm.name]

    def pods(self) -> list[Object]:
        return [pod for each in self.workers() for pod in observe.pods_of(self.kubectl, each)]

    def training(self) -> list[str]:
        """The work in the release's pods, wherever they are."""
        found = []
        for name in (pod["metadata"]["name"] for pod in self.pods() if _is_running(pod)):
            done = self.kubectl.exec(name, self.namespace, ("nvidia-smi", "-q", "-x"))
            used = re.findall(r"(?s)<fb_memory_usage>.*?<used>(\d+) MiB", done.stdout)
            if done.returncode or not used:
                found.append(f"whatever runs in the pod {name} (nvidia-smi fails there)")
            elif "<process_info>" in done.stdout or max(map(int, used)) > IDLE_MIB:
                found.append(f"the GPU job in the pod {name}")
            else:
                found += self._cpu_jobs(name)
        return found

    def _cpu_jobs(self, pod: str) -> list[str]:
        done = self.kubectl.exec(pod, self.namespace, ("sh", "-c", OWN_PROCESSES))
        if done.returncode:
            return [f"whatever runs in the pod {pod} (its processes cannot be listed)"]
        programs = sorted(set(done.stdout.splitlines()) - IDLE_PROGRAMS)
        return [f"the process {name} in the pod {pod}" for name in programs[:3]]

    def create_namespace(self) -> None:
        metadata = {"name": self.namespace}
        self.kubectl.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def create_secret(self) -> None:
        """The key is made in memory. Releases may share the Secret, and one of them is first."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=3072)
        private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n"
        name = self.settings.wmlce_ssh_secret
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": self.namespace, "labels": OURS},
            "stringData": dict(zip(KEYS, (private.decode(), public.decode()), strict=True)),
        }
        try:
            self.kubectl.create(secret)
        except KubectlFailed:
            if self._secret_keys() is None:
                raise

    def deploy(self, version: str, values: Mapping[str, Any]) -> None:
        release = self.helm.release()
        with chart_of(self.record, self.helm, version) as chart:
            self.helm.deploy(chart, all_values(self.settings, release, values), bool(release))

    def give_runtime(self, runtime_class: str) -> None:
        """The chart has no value for it. Helm's upgrades leave a field that is not theirs."""
        for workers in filter(_lacks_runtime, self.workers()):
            metadata = {"name": workers["metadata"]["name"], "namespace": self.namespace}
            spec = {"template": {"spec": {"runtimeClassName": runtime_class}}}
            kind = {"apiVersion": "apps/v1", "kind": "StatefulSet"}
            self.kubectl.apply({**kind, "metadata": metadata, "spec": spec})
            # All at once: the StatefulSet would replace them one by one.
            for pod in observe.pods_of(self.kubectl, workers):
                self.kubectl.delete("pods", pod["metadata"]["name"], self.namespace)

    def _look(self) -> ObservedRelease:
        kubectl, settings, release = self.kubectl, self.settings, self.helm.release()
        if settings.wmlce_state == "absent":
            return ObservedRelease(release=release)
        keys, rdma = self._secret_keys(), settings.wmlce_mode == "infiniband"
        plugin = (kubectl.get(k, PLUGIN, NAMESPACE) for k in ("configmaps", "daemonsets") if rdma)
        labelled = (each["metadata"] for each in kubectl.items("nodes", labels=LABEL))
        return ObservedRelease(
            release=release,
            gputypes={each["name"]: each["labels"][LABEL] for each in labelled},
            chart=None if self.record.mode == "verify" else self._chart(release),
            has_namespace=keys is not None or bool(kubectl.get("namespaces", self.namespace)),
            secret_keys=keys,
            lacks_runtime=release is not None
            and any(_lacks_runtime(each) and not _has_ready(each) for each in self.workers()),
            plugin=tuple(filter(None, plugin)),
            with_rdma=tuple(
                each["metadata"]["name"]
                for each in (kubectl.items("nodes") if rdma else ())
                if _offers(each, settings.wmlce_rdma_resource)
            ),
        )

    def _chart(self, release: Release | None) -> Chart | Finding:
        try:
            with chart_of(self.record, self.helm, wanted_version(self.settings, release)) as chart:
                return self.helm.describe(chart)
        except KubectlFailed as failed:
            return failed.finding

    def _secret_keys(self) -> tuple[str, ...] | None:
        options = (f"--namespace={self.namespace}", "--ignore-not-found", f"--output={ENTRY_NAMES}")
        words = self.kubectl.run("get", "secrets", self.settings.wmlce_ssh_secret, *options).split()
        return tuple(words[1:]) if words else None


def _is_running(pod: Object) -> bool:
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return any("running" in each.get("state", {}) for each in statuses)


def _lacks_runtime(workers: Object) -> bool:
    return not workers["spec"]["template"]["spec"].get("runtimeClassName")


def _has_ready(workers: Object) -> bool:
    """The chart's pods are ready only where nvidia-smi works."""
    return bool(workers.get("status", {}).get("readyReplicas"))


def benchmark_command(mode: Mode, interfaces: tuple[str, ...], limit: int) -> tuple[str, ...]:
    """An interactive shell, which is what activates the image's conda environment.

    The limit is kept in the pod: a job that hangs would outlast kubectl, and hold all the GPUs.
    """
    names = "eth0" if mode == "tcp" else ",".join(interfaces)
    mpi = "-mca btl_tcp_if_exclude lo,docker0,docker_gwbridge"
    if re.fullmatch(r"[\w.,-]+", names):  # ddlrun hands them to a shell
        mpi = f"-mca btl_tcp_if_include {names} -x NCCL_SOCKET_IFNAME={names}"
    options = ("-m", "bn") if mode == "infiniband" else ("--mpiarg", mpi, "--tcp")
    return "bash", "-ic", SCRIPT, str(limit), *options


def result(done: Done, pod: str, pods: int, mode: Mode) -> Finding:
    """Judge the benchmark. Each rank prints the whole job's total."""
    totals = re.findall(r"total images/sec: *(\d+(?:\.\d+)?)", done.stdout)
    if not done.returncode and totals and float(totals[-1]) > 0:
        message = f"ResNet-50 trains at {totals[-1]} images/s on {counted(pods, 'pod')} ({mode})."
        return info("wmlce-benchmark", message, "Compare it with that of an earlier run.")
    noise = ("bash: cannot set terminal", "bash: no job control", "command terminated")
    lines = (done.stdout + "\n" + done.stderr).splitlines()
    last = [line for line in lines if line.strip("- ") and not line.startswith(noise)][-3:]
    how = f"ended with status {done.returncode}" if done.returncode else "reported no images/sec"
    if done.returncode == TIMED_OUT:
        how = "was stopped after provision_wmlce_timeout"
    said = excerpt("\n".join(last)) or "it printed nothing."
    fix = "Run it there with `kubectl exec` to see all of its output."
    if mode == "infiniband":
        fix += " InfiniBand needs an image with MOFED: see `provision image build mofed`."
    return error("wmlce-benchmark-failed", f"ddlrun {how} in the pod {pod}: {said}", fix)


class WmlceStage(Stage):
    def look(
        self, records: Mapping[str, Record], members: Mapping[str, Member]
    ) -> dict[str, Value]:
        workers = ((n, release_of(r.settings)) for n, r in records.items() if r.node().facts.gpus)
        observations: dict[str, Value] = {}
        for hosts in grouped(workers).values():
            observations |= dict.fromkeys(hosts, Cluster(records[min(hosts)]).look())
        return observations

    def check(self, record: Record, call: RemoteCall) -> Iterator[Finding]:
        check = _Check(record)
        yield from check.present() if record.settings.wmlce_state == "present" else check.absent()


class _Check:
    def __init__(self, record: Record) -> None:
        self.cluster, self.settings, self.node = Cluster(record), record.settings, record.node()
        self.kubectl, self.namespace = self.cluster.kubectl, self.cluster.namespace
        team = self.node.platform_constraints(Team)
        assert team is not None
        self.team, self.release = team, self.settings.wmlce_release
        longest = VERIFY_TIMEOUT if record.mode == "verify" else self.settings.wmlce_timeout
        self.deadline = time.monotonic() + min(longest, self.settings.wmlce_timeout)

    def absent(self) -> Iterator[Finding]:
        if self.cluster.helm.release():
            yield error(
                "wmlce-release-state",
                f"The release {self.release} is to be absent, and is still there.",
                f"Run provision: {self.team.leader} removes it. Its findings say why it did not.",
            )

    def present(self) -> Iterator[Finding]:
        name, cluster = observed_node(self.node)[1].name, self.cluster
        if not cluster.workers():
            yield error(
                "wmlce-release-state",
                f"The namespace {self.namespace} has no StatefulSet of the release {self.release}.",
                f"Run provision: {self.team.leader} installs it. Its findings say why it did not.",
            )
        elif self.settings.wmlce_mode == "infiniband" and not self._wait(lambda: self._rdma(name)):
            yield self._no_rdma(name)
        elif not self._wait(lambda: all(map(_is_rolled_out, cluster.workers()))):
            yield self._not_ready()
        else:
            pods = cluster.pods()
            own = [pod for pod in pods if node_of(pod) == name]
            faults = [*self._count_pods(pods), *(f for pod in own for f in self._count_gpus(pod))]
            if not (own or faults or self.settings.wmlce_gpus):
                yield warning(
                    "wmlce-pod-elsewhere",
                    f"No pod of the release {self.release} is on {name}, so none was checked here.",
                    "Run provision on all of the release's nodes, which keeps its pods to them "
                    "unless provision_wmlce_values empties resources.gputype.",
                )
            yield from faults
            if self.settings.wmlce_benchmark and self.team.leads and not faults:
                yield self._benchmark(pods)

    def _wait(self, is_done: Callable[[], bool]) -> bool:
        """An API server that is briefly away is waited for too."""
        for _ in polls(self.deadline):
            try:
                if is_done():
                    return True
            except KubectlFailed as failed:
                is_late = time.monotonic() >= self.deadline
                if is_late or failed.finding.code != "cluster-unreachable":
                    raise
        return False

    def _rdma(self, name: str) -> bool:
        return _offers(self.kubectl.get("nodes", name) or {}, self.settings.wmlce_rdma_resource)

    def _no_rdma(self, name: str) -> Finding:
        kubectl, why = self.kubectl, "No pod of provision's RDMA plugin is on it."
        pods = kubectl.items("pods", NAMESPACE, observe.selector(PLUGIN_LABEL))
        if pod := next((each for each in pods if node_of(each) == name), None):
            why = why_stuck(kubectl, pod)
        elif plugin := kubectl.get("daemonsets", PLUGIN, NAMESPACE):
            why = f"{why} {last_warning(kubectl, plugin)}".strip()
        return error(
            "wmlce-rdma-missing",
            f"The cluster offers no {self.settings.wmlce_rdma_resource} on {name}. {why}",
            "The node must be able to get provision_wmlce_rdma_plugin_image, and have an adapter "
            "of Mellanox's or NVIDIA's. Then run provision.",
        )

    def _not_ready(self) -> Finding:
        sets = self.cluster.workers()
        pods = [pod for workers in sets for pod in observe.pods_of(self.kubectl, workers)]
        stuck = sorted((pod for pod in pods if not is_ready(pod)), key=lambda p: bool(node_of(p)))
        why = " ".join(why_stuck(self.kubectl, pod) for pod in stuck[:2])
        why = why or " ".join(last_warning(self.kubectl, workers) for workers in sets).strip()
        wanted = sum(workers["spec"]["replicas"] for workers in sets)
        otherwise = "`kubectl describe pod` says more. provision_wmlce_timeout allows more time."
        return error(
            "wmlce-pods-not-ready",
            f"The release {self.release} has {len(pods) - len(stuck)} of {counted(wanted, 'pod')} "
            f"ready. {why or 'Some are still being replaced.'}",
            next((hint for sign, hint in HINTS.items() if sign in why), otherwise),
        )

    def _count_pods(self, pods: list[Object]) -> Iterator[Finding]:
        """A StatefulSet that was scaled down is rolled out too."""
        observed = self.node.cluster(ObservedRelease)
        release = observed.release if observed else None
        total = release.number("resources", "gpu") if release else None
        wanted = max((total or 0) // len(self.node.facts.gpus), 1)
        if len(pods) < wanted:
            yield error(
                "wmlce-release-state",
                f"The release {self.release} has {counted(len(pods), 'pod')}, and needs {wanted}.",
                f"Scale its StatefulSet in the namespace {self.namespace} back with "
                f"`kubectl scale --replicas={wanted}`, or see to the node's GPUs.",
            )

    def _count_gpus(self, pod: Object) -> Iterator[Finding]:
        name, has = pod["metadata"]["name"], len(self.node.facts.gpus)
        for _ in range(2):  # an engine now and then drops the end of a short command's output
            done = self.kubectl.exec(name, self.namespace, ("nvidia-smi", "-L"))
            if (seen := len(re.findall(r"(?m)^GPU \d+:", done.stdout))) == has:
                return
        said = f" {excerpt(done.stdout + done.stderr)}" if done.returncode else ""
        yield error(
            "wmlce-pod-gpus",
            f"The pod {name} sees {counted(seen, 'GPU')}, and its node has {has}.{said}",
            "The pod must ask for all of them, and run with NVIDIA's runtime. Run provision, "
            "or delete the pod to have it made anew.",
        )

    def _benchmark(self, pods: list[Object]) -> Finding:
        if training := self.cluster.training():
            message = f"The benchmark was not run: it would disturb {listed(training)}."
            return warning("wmlce-benchmark-skipped", message, "Verify again when that has ended.")
        first, mode = min(pod["metadata"]["name"] for pod in pods), self.settings.wmlce_mode
        limit = self.settings.wmlce_timeout
        command = benchmark_command(mode, self.team.interfaces, limit)
        done = self.kubectl.exec(first, self.namespace, command, deadline=limit + DEADLINE)
        return result(done, first, len(pods), mode)


STAGE = WmlceStage()
