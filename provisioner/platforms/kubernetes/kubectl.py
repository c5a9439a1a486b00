"""A Kubernetes cluster, through the operator's own kubectl or oc on the controller.

Credentials stay in the kubeconfig, and objects go through standard input, never through argv.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from provisioner import programs
from provisioner.outcome import Finding, State, error
from provisioner.platforms.kubernetes.facts import Object
from provisioner.settings.model import Settings
from provisioner.stages.remote_call import RemoteError
from provisioner.wording import excerpt

CHOOSE = "provision_kubernetes_kubeconfig and provision_kubernetes_context"
NO_LOGIN = (
    r"must be logged in|provide credentials|Unauthorized|getting credentials|Please enter Username"
    r"|system:anonymous|tls: (expired|bad) certificate|error: EOF"
)
NO_ANSWER = (
    r"Unable to connect|connection to the server|dial tcp|i/o timeout|deadline exceeded"
    r"|ServiceUnavailable|unable to handle the request|could not find the requested resource"
)
# Of a kubeconfig's faults, only these are quoted: other complaints can repeat what it holds.
HARMLESS = (
    r"no such file or directory|permission denied|is a directory|yaml: line \d+"
    r"|cannot locate (context|cluster|user) .*|context was not found .*|illegal base64 data"
)
Done = subprocess.CompletedProcess[str]
MANAGER = "provision"
DEADLINE = 30


def _no_client(named: str | None, why: str | None = None) -> Finding:
    return error(
        "kubectl-missing",
        f"The controller cannot run {named}: {why or 'there is no such program'}."
        if named
        else "The controller has neither kubectl nor oc on its PATH.",
        "Install the cluster's kubectl or oc there, or give its path in "
        "provision_kubernetes_kubectl.",
    )


def _bad_kubeconfig(path: str | None, said: str) -> Finding:
    harmless = re.search(HARMLESS, said)
    fallback = "it is no kubeconfig" if "error loading" in said else "it names no current cluster"
    return error(
        "kubeconfig-unusable",
        f"{f'The kubeconfig {path}' if path else 'The default kubeconfig'} cannot be used: "
        f"{excerpt(harmless[0]) if harmless else fallback}.",
        f"Set {CHOOSE}. `kubectl config get-contexts` lists a kubeconfig's contexts.",
    )


def _unreachable(server: str, why: str) -> Finding:
    return error(
        "cluster-unreachable",
        f"No Kubernetes API answers at {server}: {why}",
        f"Check that `kubectl get nodes` works on the controller, with {CHOOSE}.",
    )


def refusal(server: str, stderr: str) -> Finding:
    lines = [line for line in stderr.splitlines() if not re.match(r"[EWI]\d{4} |Warning:", line)]
    said = excerpt(re.sub(r"(?<=://)[^/\s]*@", "", "\n".join(lines) or stderr))
    if re.search(NO_LOGIN, said):
        return error(
            "cluster-login-refused",
            f"The cluster at {server} does not accept the kubeconfig's login: {said}",
            "Log in again, as with `oc login`, or get a new kubeconfig from its administrator.",
        )
    if re.search(r"is forbidden: User .* cannot", said):
        return right_refused(server, said.partition("is forbidden: ")[2])
    if re.search(r"x509:|error in configuration|unable to read|unable to load|tls: failed", said):
        return error(
            "kubeconfig-unusable",
            f"The kubeconfig's certificates do not work with the cluster at {server}: {said}",
            f"Get the cluster's current kubeconfig, and check {CHOOSE}.",
        )
    if re.search(NO_ANSWER, said) and "admission webhook" not in said:
        return _unreachable(server, said)
    return error(
        "cluster-request-refused",
        f"The cluster at {server} refused a request: {said}",
        "Put right what it names, and run provision again.",
    )


def right_refused(server: str, what: str) -> Finding:
    return error(
        "cluster-right-refused",
        f"The cluster at {server} refuses a right: {what}",
        f"Have its administrator grant that, or choose a login that has it with {CHOOSE}.",
    )


def _without_secrets(said: str, sent: Mapping[str, Any]) -> str:
    """The server may quote a value that it rejects."""
    if sent.get("kind") == "Secret":
        for value in (*sent.get("data", {}).values(), *sent.get("stringData", {}).values()):
            for line in filter(None, str(value).splitlines()):
                said = said.replace(line, "...")
    return said


class KubectlFailed(RemoteError):
    def __init__(self, finding: Finding) -> None:
        super().__init__(State.FAILED, finding)


@dataclass(frozen=True)
class Kubectl:
    """Every method may raise KubectlFailed. Two that are equal reach the same cluster."""

    kubeconfig: str | None = None
    context: str | None = None
    client: str | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Kubectl":
        path, client = (
            each and os.path.expanduser(each)
            for each in (settings.kubernetes_kubeconfig, settings.kubernetes_kubectl)
        )
        return cls(path and os.path.abspath(path), settings.kubernetes_context, client)

    @cached_property
    def server(self) -> str:
        """From the kubeconfig alone. Asked first: without one, kubectl would try localhost:8080."""
        view = ("config", "view", "--minify", "--output=jsonpath={.clusters[0].cluster.server}")
        done = self._start(view, "", DEADLINE)
        if done is None or done.returncode or not done.stdout.strip():
            raise KubectlFailed(_bad_kubeconfig(self.kubeconfig, done.stderr if done else ""))
        return re.sub(r"^(\w+://)?.*@", r"\1", done.stdout.strip())

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Wrap code that indexes into answers: an unexpected shape becomes KubectlFailed."""
        try:
            yield
        except (LookupError, TypeError, AttributeError, ValueError) as odd:
            raise self._failure("its answer is not the Kubernetes object asked for") from odd

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        """None if there is no such object."""
        return self._json("get", kind, name, "--ignore-not-found", *_within(namespace))

    def items(
        self, kind: str, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> list[Object]:
        """Of all namespaces, unless one is named."""
        where = _within(namespace) or ("--all-namespaces",)
        found = self._json(
            "get", kind, *where, f"--selector={labels}", f"--field-selector={fields}"
        )
        return list(found.get("items") or ()) if found else []

    def apply(self, wanted: Mapping[str, Any], force: bool = False) -> None:
        """Server-side. A field that someone else has set otherwise is taken only with `force`."""
        options = ["--force-conflicts"] if force else []
        self._send(wanted, "apply", "--server-side", *options)

    def create(self, wanted: Mapping[str, Any]) -> None:
        """Fails if the object exists."""
        self._send(wanted, "create")

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        """Does not wait until it is gone. One that does not exist is no failure."""
        self.run("delete", kind, name, "--ignore-not-found", "--wait=false", *_within(namespace))

    def evict(self, pod: Object) -> bool:
        """False if a disruption budget does not allow it now. One that has gone is no failure."""
        name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            # A StatefulSet's next pod, on another node, has the same name.
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        path = f"--raw=/api/v1/namespaces/{namespace}/pods/{name}/eviction"
        done = self._ask(("create", path, "--filename=-"), json.dumps(eviction))
        if re.search(r"TooManyRequests|(?i:disruption ?budget)", done.stderr):
            return False
        if done.returncode and not re.search(r"\((NotFound|Conflict)\)", done.stderr):
            raise self._failure(done.stderr)
        return True

    def may(
        self, verb: str, resource: str, namespace: str | None = None, subresource: str = ""
    ) -> bool:
        where = _within(namespace) or ("--all-namespaces",)
        part = [f"--subresource={subresource}"] if subresource else []
        done = self._ask(("auth", "can-i", verb, resource, *part, *where))
        if done.returncode and not done.stdout.startswith("no"):
            raise self._failure(done.stderr)
        return not done.returncode

    def logs(self, pod: str, namespace: str, container: str) -> str:
        return self.run("logs", pod, "--tail=20", *_within(namespace), f"--container={container}")

    def exec(
        self, pod: str, namespace: str, command: Sequence[str], deadline: int = DEADLINE
    ) -> Done:
        """A command that fails in the pod is a result, and no exception."""
        arguments = ("exec", pod, *_within(namespace), "--", *command)
        _ = self.server  # which fails if the kubeconfig names none
        done = self._start(arguments, "", deadline)
        if done is None:
            message = (
                f"{command[0]} did not end within {deadline} s in the pod {pod}, and may still run "
                "there."
            )
            fix = "Look into the pod with `kubectl exec`."
            raise KubectlFailed(error("pod-command-silent", message, fix))
        if done.returncode and "command terminated with exit code" not in done.stderr:
            raise self._failure(done.stderr)
        return done

    def run(self, *arguments: str) -> str:
        """Any other request. Returns what it printed."""
        done = self._ask(arguments)
        if done.returncode:
            raise self._failure(done.stderr)
        return done.stdout

    def _json(self, *arguments: str) -> Object | None:
        text = self.run(*arguments, "--output=json")
        with contextlib.suppress(ValueError):
            if isinstance(found := json.loads(text), dict):
                return found
        if text.strip():
            raise self._failure("its answer is no JSON object")
        return None

    def _send(self, wanted: Mapping[str, Any], *verb: str) -> None:
        # The server validates. kubectl would first download the whole API's schema.
        options = (f"--field-manager={MANAGER}", "--validate=false", "--filename=-")
        done = self._ask((*verb, *options), json.dumps(wanted))
        if done.returncode:
            raise self._failure(_without_secrets(done.stderr, wanted))

    def _failure(self, said: str) -> KubectlFailed:
        return KubectlFailed(refusal(self.server, said))

    def _ask(self, arguments: Sequence[str], text: str = "") -> Done:
        server = self.server  # which fails if the kubeconfig names none
        done = self._start(arguments, text, DEADLINE)
        if done is None:
            raise KubectlFailed(_unreachable(server, f"no answer within {DEADLINE} s"))
        return done

    def _start(self, arguments: Sequence[str], text: str, deadline: int) -> Done | None:
        """None if the deadline passed."""
        names = (self.client,) if self.client else ("kubectl", "oc")
        program = next(filter(None, map(shutil.which, names)), None)
        if program is None:
            raise KubectlFailed(_no_client(self.client))
        target = {"kubeconfig": self.kubeconfig, "context": self.context}
        argv = [program, *(f"--{k}={value}" for k, value in target.items() if value), *arguments]
        try:
            return programs.run(argv, text, deadline)
        except OSError as failure:
            raise KubectlFailed(_no_client(program, failure.strerror)) from None


def _within(namespace: str | None) -> tuple[str, ...]:
    return (f"--namespace={namespace}",) if namespace else ()
