"""The settings of slurm."""

from typing import Annotated

from provisioner.settings.platforms import PlatformSettings, matching
from provisioner.settings.types import CommaSeparated

ConfPath = Annotated[str, matching(r"/[^\0\n]+", "an absolute path")]
NodeName = Annotated[str, matching(r"\w[\w.-]*", "one node's name, such as gpu01")]
GpuType = Annotated[str, matching(r"[A-Za-z][\w.-]*", "one word, such as a100")]
SrunOption = Annotated[
    str,
    matching(
        r"--(account|partition|qos|reservation|wckey)=[\w.-]+",
        "a list of --account=, --partition=, --qos=, --reservation= or --wckey= with a name",
    ),
]


class SlurmSettings(PlatformSettings):
    slurm_conf: ConfPath | None = None
    """The host's slurm.conf. By default the one that its daemon reads."""
    slurm_node_name: NodeName | None = None
    """The host's `NodeName`. By default the one that slurmd goes by."""
    slurm_gpu_type: GpuType | None = None
    """The `Type` of the node's whole GPUs. By default the one they have, else their model."""
    slurm_srun_options: Annotated[tuple[SrunOption, ...], CommaSeparated] = ()
    """What root's test job needs to be let in, such as `--account=ops`."""
