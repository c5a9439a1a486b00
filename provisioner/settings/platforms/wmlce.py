"""The settings of wmlce."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from provisioner.settings.platforms import PlatformSettings, Port, matching
from provisioner.settings.types import FilePath, ImageName, Keyword, Seconds, Switch, _whole_number

Mode = Literal["tcp", "host-network", "infiniband"]


def _plain(value: object) -> object:
    """Without Ansible's own types, and with nothing that Helm could not be given."""
    try:
        if isinstance(value, dict):
            return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        pass
    raise ValueError("must be a mapping of text, numbers and lists, with dates in quotes")


Name = Annotated[
    str, matching(r"[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?", "lower-case letters, digits and hyphens")
]
Chart = Annotated[str, matching(r"[^-\0\n][^\0\n]*", "a chart's path, URL or name")]
RepoUrl = Annotated[str, matching(r"https?://[^\s@]+", "an http or https URL without a login")]
Version = Annotated[str, matching(r"v?\d+\.\d+\.\d+[\w.+-]*", "a version, such as 1.7.0")]
Resource = Annotated[str, matching(r"[a-z0-9][a-z0-9.-]*/\w+", "a name such as rdma/hca")]
Gpus = Annotated[int, Field(ge=1, le=65535), BeforeValidator(_whole_number)]


class WmlceSettings(PlatformSettings):
    wmlce_accept_license: Switch = False
    """That you accept the licence of IBM's WML CE. Nothing is installed without it."""
    wmlce_state: Annotated[Literal["present", "absent"], Keyword] = "present"
    """`absent` removes the Helm release."""
    wmlce_mode: Annotated[Mode, Keyword] = "tcp"
    """How the pods reach each other: `tcp`, `host-network` or `infiniband`."""
    wmlce_chart: Chart | None = None
    """The chart: a folder or archive on the controller, a URL, `REPOSITORY/NAME` of a repository
    that Helm knows, or its name in `provision_wmlce_repo_url`."""
    wmlce_repo_url: RepoUrl | None = None
    """The chart repository. For one with a login, use `helm repo add` instead."""
    wmlce_chart_version: Version | None = None
    """The chart's version in a repository. Unset: the installed one, and the newest at first or
    with `provision_upgrade`."""
    wmlce_release: Name = "ddl-instance"
    """The Helm release. Nodes that share it are its workers."""
    wmlce_namespace: Name = "default"
    """The release's namespace, which is created if need be."""
    wmlce_image: ImageName | None = None
    """The pods' image. Unset: the chart's. InfiniBand needs one with MOFED."""
    wmlce_gpus: Gpus | None = None
    """How many GPUs the release takes in all. Unset: all of its nodes'."""
    wmlce_ssh_secret: Name = "sshkeys-secret"
    """The Secret with the pods' SSH key. It is created once, and never replaced."""
    wmlce_ssh_port: Port | None = None
    """The pods' SSH port. Unset: 22, and 2200 on the host's network."""
    wmlce_values: Annotated[dict[str, Any], BeforeValidator(_plain)] = Field(default_factory=dict)
    """More of the chart's values, as a mapping."""
    wmlce_helm: FilePath | None = None
    """Helm 2, 3 or 4 on the controller. Unset: `helm` on the PATH."""
    wmlce_rdma_plugin_image: ImageName = "ghcr.io/mellanox/k8s-rdma-shared-dev-plugin:v1.5.3"
    """The image of the RDMA device plugin."""
    wmlce_rdma_resource: Resource = "tencent.com/rdma"
    """The resource that the chart's pods ask for in InfiniBand mode."""
    wmlce_benchmark: Switch = False
    """End a run or `verify` with `ddlrun` on ResNet-50, and report images per second."""
    wmlce_timeout: Seconds = 900
    """How long to wait for Helm, for the pods and for `ddlrun`, each, in seconds."""

    @model_validator(mode="after")
    def _with_what_wmlce_needs(self) -> Self:
        """Its pods need a cluster that hands out GPUs, and InfiniBand needs the nodes prepared."""
        platforms: tuple[str, ...] = getattr(self, "platforms", ())
        if "wmlce" not in platforms or self.wmlce_state == "absent":
            return self
        implied: dict[str, Any] = {"platforms": tuple(dict.fromkeys(("kubernetes", *platforms)))}
        if self.wmlce_mode == "infiniband" and "training" not in self.model_fields_set:
            implied["training"] = True
        return self.model_copy(update=implied)
