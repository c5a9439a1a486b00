"""One Helm release, through the operator's own Helm 2, 3 or 4 on the controller."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from provisioner import programs
from provisioner.node.redaction import hide
from provisioner.outcome import error
from provisioner.planning.bundle_index import BundleIndex, file_name
from provisioner.platforms.kubernetes import kubectl
from provisioner.platforms.kubernetes.kubectl import Done, Kubectl, KubectlFailed
from provisioner.platforms.wmlce.facts import Chart, Release
from provisioner.platforms.wmlce.plan import packed_chart
from provisioner.settings.model import Settings
from provisioner.stages.state import Record
from provisioner.wording import excerpt

QUERY_DEADLINE = 120
GRACE = 15
GONE = ("uninstalled", "deleted")


class ChartError(Exception):
    """With Helm's own words."""


@dataclass(frozen=True)
class Helm:
    """Every method may raise KubectlFailed."""

    kubectl: Kubectl
    program: str
    name: str
    namespace: str
    timeout: int

    @classmethod
    def of(cls, settings: Settings) -> "Helm":
        program = os.path.expanduser(settings.wmlce_helm or "helm")
        release = (settings.wmlce_release, settings.wmlce_namespace, settings.wmlce_timeout)
        return cls(Kubectl.of(settings), program, *release)

    @cached_property
    def has_tiller(self) -> bool:
        """Helm 2 tells its version though Tiller does not answer."""
        done = self._start("version", "--short")
        major = re.search(r"\bv(\d+)\.\d", done.stdout)
        if major is None:
            raise self._missing(excerpt(done.stderr) or "it tells no version")
        return major[1] == "2"

    def release(self) -> Release | None:
        done = self._start("history", self.name, "--max=1", "--output=json", *self._within)
        if done.returncode and re.search(r'release: ("[^"]*" )?not found', done.stderr):
            return None
        last = self._texts(next(reversed(self._parsed(done, list) or ()), None), "status", "chart")
        status = last["status"].lower().replace("_", "-")
        if status in GONE:
            return None
        form = () if self.has_tiller else ("--output=json",)
        values = self._parsed(self._start("get", "values", self.name, *form, *self._within), dict)
        return Release(
            status=status, chart=last["chart"], values=values or {}, elsewhere=self._elsewhere()
        )

    def deploy(self, chart: Path, values: Mapping[str, Any], exists: bool) -> None:
        """The values go through standard input."""
        verb: tuple[str, ...] = ("upgrade", "--install", self.name)
        if self.has_tiller:
            verb = ("upgrade", self.name) if exists else ("install", "--name", self.name)
        rest = (str(chart), f"--namespace={self.namespace}", "--values=-")
        self._checked(self._start(*verb, *rest, text=json.dumps(values), limit=self.timeout))

    def remove(self) -> None:
        verb = ("delete", self.name, "--purge") if self.has_tiller else ("uninstall", self.name)
        self._checked(self._start(*verb, *self._within, limit=self.timeout))

    def pull(self, chart: str, repository: str | None, version: str | None, folder: Path) -> Path:
        """Raises ChartError."""
        given = {"repo": repository, "version": version, "destination": folder}
        options = (f"--{name}={value}" for name, value in given.items() if value)
        done = self._start("fetch" if self.has_tiller else "pull", chart, *options)
        archive = next(folder.iterdir(), None)
        if done.returncode or archive is None:
            raise ChartError(_error_text(done))
        return archive

    def describe(self, chart: Path) -> Chart:
        """Raises ChartError."""
        done = self._start("inspect" if self.has_tiller else "show", "chart", str(chart))
        if done.returncode:
            raise ChartError(_error_text(done))
        return Chart(**self._texts(self._parsed(done, dict), "name", "version"))

    def _elsewhere(self) -> str | None:
        if not self.has_tiller:
            return None
        about = self._parsed(self._start("status", self.name, "--output=json"), dict)
        namespace = self._texts(about, "namespace")["namespace"]
        return None if namespace == self.namespace else namespace

    @property
    def _within(self) -> tuple[str, ...]:
        """Tiller's releases are the whole cluster's."""
        return () if self.has_tiller else (f"--namespace={self.namespace}",)

    def _parsed(self, done: Done, kind: type) -> Any:
        """JSON first: read as YAML 1.1, its 1e-05 would be text."""
        text = self._checked(done)
        for load in (json.loads, yaml.safe_load):
            with contextlib.suppress(ValueError, yaml.YAMLError):
                if (found := load(text)) is None or isinstance(found, kind):
                    return found
        raise self._failure("its answer cannot be read")

    def _texts(self, found: object, *names: str) -> dict[str, str]:
        if not (isinstance(found, dict) and all(found.get(name) for name in names)):
            raise self._failure("its answer cannot be read")
        return {name: str(found[name]) for name in names}

    def _checked(self, done: Done) -> str:
        if not done.returncode:
            return done.stdout
        finding = kubectl.refusal(self.kubectl.server, hide(done.stderr))
        if finding.code == "cluster-request-refused":
            raise self._failure(_error_text(done))
        raise KubectlFailed(finding)

    def _failure(self, said: str) -> KubectlFailed:
        fix = "Put right what it names, and run provision again. `helm history` shows the release."
        return KubectlFailed(error("helm-failed", f"Helm failed on {self.name}: {said}", fix))

    def _missing(self, why: str) -> KubectlFailed:
        fix = "Install Helm there, or give its path in provision_wmlce_helm."
        message = f"The controller cannot run {self.program}: {why}."
        return KubectlFailed(error("helm-missing", message, fix))

    def _start(self, *arguments: str, text: str = "", limit: int = QUERY_DEADLINE) -> Done:
        assert self.kubectl.server  # without a kubeconfig, Helm would try localhost:8080
        program = shutil.which(self.program)
        if program is None:
            raise self._missing("there is no such program")
        target = {"kubeconfig": self.kubectl.kubeconfig, "kube-context": self.kubectl.context}
        argv = [program, *arguments, *(f"--{k}={value}" for k, value in target.items() if value)]
        # These would lead Helm to another cluster than kubectl's, or have it print its values.
        dropped = ("HELM_KUBE", "HELM_DEBUG")
        kept = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
        try:
            # Asked to end, Helm records the release as failed. Killed, it would leave it pending.
            done = programs.run(argv, text, limit, GRACE, kept)
        except OSError as failure:
            raise self._missing(str(failure.strerror)) from None
        return done or Done(argv, 1, "", f"helm {arguments[0]} did not end within {limit} s")


def _error_text(done: Done) -> str:
    """Warnings come before the error."""
    start = max(done.stderr.find("Error: "), 0)
    return excerpt(hide(done.stderr[start:].removeprefix("Error: "))) or "it gave no reason"


def wanted_version(settings: Settings, release: Release | None) -> str | None:
    """None is a repository's newest."""
    prefix = f"{(settings.wmlce_chart or '').rpartition('/')[2]}-"
    if settings.wmlce_chart_version or settings.upgrade or release is None:
        return settings.wmlce_chart_version
    return release.chart.removeprefix(prefix) if release.chart.startswith(prefix) else None


@contextlib.contextmanager
def chart_of(record: Record, helm: Helm, version: str | None) -> Iterator[Path]:
    """Raises KubectlFailed, also for a ChartError in its block."""
    settings = record.settings
    chart, repository = settings.wmlce_chart or "", settings.wmlce_repo_url
    path = Path(os.path.abspath(os.path.expanduser(chart)))
    is_path = "://" not in chart and (re.match(r"[/.~]", chart) or packed_chart(settings))
    try:
        with tempfile.TemporaryDirectory(prefix="provision-chart-") as folder:
            if record.bundle:
                yield _from_bundle(record.bundle, packed_chart(settings) or chart, Path(folder))
            elif not repository and os.path.exists(path):
                yield path
            elif not repository and (is_path or "/" not in chart):
                raise ChartError(f"the controller has no {path}")
            else:
                yield helm.pull(chart, repository, version, Path(folder))
    except (ChartError, OSError) as refusal:
        where = f" in {repository}" if repository and not record.bundle else ""
        finding = error(
            "wmlce-chart-missing",
            hide(f"The chart {chart}{where} cannot be used: {str(refusal).rstrip('.')}."),
            "Correct provision_wmlce_chart: a path on the controller, a URL, REPOSITORY/NAME after "
            "`helm repo add`, or a name in provision_wmlce_repo_url.",
        )
        raise KubectlFailed(finding) from None


def _from_bundle(bundle: BundleIndex, place: str, folder: Path) -> Path:
    extra, name = bundle.file(place), file_name(place)
    if extra is None:
        raise KubectlFailed(bundle.lacks(f"The chart {name} is not in {bundle.title}."))
    reader = bundle.holder(extra.sha256)
    if reader is None:
        raise KubectlFailed(bundle.inherits(f"the chart {name}"))
    data = b"".join(reader.read(extra.sha256))
    if hashlib.sha256(data).hexdigest() != extra.sha256:
        raise ChartError("the bundle's copy has changed since the bundle was checked")
    archive = folder / "chart.tgz"
    archive.write_bytes(data)
    return archive
