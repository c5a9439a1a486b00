"""The settings of kubernetes."""

from typing import Annotated, Literal

from provisioner.settings.platforms import PlatformSettings, matching
from provisioner.settings.types import FilePath, ImageName, Keyword, Seconds

ContextName = Annotated[str, matching(r"[^\0\n]+", "the name of a context")]
NodeName = Annotated[
    str, matching(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", "a name as `kubectl get nodes` shows it")
]


class KubernetesSettings(PlatformSettings):
    kubernetes_kubeconfig: FilePath | None = None
    """The kubeconfig on the controller. Unset: `$KUBECONFIG`, else `~/.kube/config`."""
    kubernetes_context: ContextName | None = None
    """The kubeconfig's context. Unset: its current one."""
    kubernetes_kubectl: FilePath | None = None
    """The client on the controller. Unset: `kubectl` on the PATH, else `oc`."""
    kubernetes_node_name: NodeName | None = None
    """The node's name in the cluster. Unset: it is found by boot id, name or address."""
    kubernetes_plugin_image: ImageName = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"
    """The image of NVIDIA's device plugin."""
    kubernetes_mig_strategy: Annotated[Literal["auto", "single", "mixed"], Keyword] = "auto"
    """How MIG instances are offered: as `nvidia.com/gpu` (`single`) or as `nvidia.com/mig-PROFILE`
    (`mixed`). `auto` is `single` where all of a node's GPUs hold instances of one profile."""
    kubernetes_timeout: Seconds = 300
    """How long to wait for the cluster to offer a node's GPUs, in seconds."""
