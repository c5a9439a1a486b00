"""The settings of determined."""

from typing import Annotated

from provisioner.settings import secrets, types
from provisioner.settings.platforms import PlatformSettings, Port, matching

Version = Annotated[str, matching(r"\d+\.\d+\.\d+", "a version such as 0.38.1")]
Repository = Annotated[
    str,
    matching(r"[a-z0-9][\w.:-]*(/[\w.-]+)*", "a repository such as registry.example/determinedai"),
]
DatabaseImage = Annotated[
    str,
    matching(
        r"[a-z0-9]([\w.:-]*/)*[\w.-]*:(1[3-9]|[2-9]\d)([._-][\w.-]*)?(@sha256:[0-9a-f]{64})?",
        "an image whose tag starts with PostgreSQL's major version, 13 or later (postgres:14)",
    ),
]
Address = Annotated[str, matching(r"[A-Za-z0-9][\w.-]*", "a host name or an IPv4 address")]
Folder = Annotated[str, matching(r"(/[\w][\w.+-]*)+", "an absolute path")]


class DeterminedSettings(PlatformSettings):
    determined_master: types.Switch = False
    """Whether this node runs Determined's master and its database. Exactly one does."""
    determined_admin_password: secrets.DeterminedAdmin | None = None
    """Secret, and required on the master: the password of `admin`."""
    determined_database_password: secrets.DeterminedDatabase | None = None
    """Secret, and required on the master: PostgreSQL's password."""
    determined_version: Version = "0.38.1"
    """Determined's version, on the master and the agents."""
    determined_repository: Repository = "determinedai"
    """Where the images `determined-master` and `determined-agent` are."""
    determined_database_image: DatabaseImage = "postgres:14"
    """PostgreSQL's image. Its major version cannot change."""
    determined_address: Address | None = None
    """On the master: where agents and their tasks reach it. By default its `ansible_host`. A lone
    master serves other machines only if this is set."""
    determined_certificate: types.Certificates | None = None
    """To drain the agent of a master that provision does not run: the authority of that master's
    certificate, as PEM text or a path on the controller. By default the controller's own."""
    determined_plain_http: types.Switch = False
    """Whether such a drain may send `admin`'s password to a master that has no TLS."""
    determined_port: Port = 8080
    """On the master: the port of the API and the dashboard."""
    determined_checkpoints: Folder = "/var/lib/determined/checkpoints"
    """On the master: the folder that holds checkpoints on every agent's node. Several must share
    it."""
    determined_gpu_agent: types.Switch = True
    """Whether a node that has GPUs offers them."""
    determined_cpu_agents: types.Count | None = None
    """How many CPU agents the node runs. By default one if it has no GPU, and otherwise none."""
    determined_notebook: types.Switch = False
    """On the master: also check the cluster by starting JupyterLab on a GPU."""
    determined_notebook_image: types.ImageName | None = None
    """The image for that check. By default Determined's own, which a bundle does not bring."""
    determined_timeout: types.Seconds = 300
    """How many seconds to wait for each of the database, the master, the agents and JupyterLab."""
