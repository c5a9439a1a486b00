"""One Determined cluster through its life: a bare master without a GPU, and a GPU node.

The tests share it, and run in order.
"""

import json
from pathlib import Path

import pytest

from provisioner.node.platforms.determined_api import ApiError, Master
from tests.command import run
from tests.e2e.conftest import Site
from tests.lab.shell import run as on_host
from tests.platforms.determined import images

ADMIN, DATABASE, NEW_DATABASE = """Adm1n "it's" $(é) \\x""", "Database-1st", "Database-2nd"
MASTER, AGENT, DB = (f"provision-determined-{name}" for name in ("master", "agent", "db"))
AUTHORITY = "/var/lib/provision/determined-tls/authority.crt"
SHARED = "/run/lab/shared"


class Cluster(Site):
    mounts = ()

    def share(self, *nodes):
        """One folder of this machine at SHARED on each, as a network file system would be."""
        (source := self.folder / "shared").mkdir(parents=True, exist_ok=True)
        for node in nodes:
            node.power_off()
            (target := node.hardware / "shared").mkdir()
            on_host("mount", "--bind", source, target)
            self.mounts += (target,)
            node.power_on()

    def remove(self):
        for target in self.mounts:
            on_host("umount", "--lazy", target)
        self.lab.remove(*self.names)

    def api(self):
        return Master(self.cpu.address, 8080, self.cpu.run(f"cat {AUTHORITY}").stdout)

    def start(self, gpu_nodes=1, head="cpu"):
        *self.gpus, self.cpu = self.boot(*["converged"] * gpu_nodes, head)
        self.gpu = self.gpus[0]
        self.share(*self.gpus, self.cpu)
        self.image = self.lab.settings()["provision_test_image"]
        self.describe(cpu_agents=2)
        self.settings = images.publish(self.lab) | {
            "provision_platforms": ["determined"],
            "provision_determined_version": images.OLD,
            "provision_determined_admin_password": ADMIN,
            "provision_determined_database_password": DATABASE,
            "provision_determined_notebook": True,
            "provision_determined_notebook_image": self.image,
            "provision_determined_timeout": 90,
            "provision_determined_checkpoints": SHARED,
        }

    def describe(self, cpu_agents, **more):
        own = {"provision_determined_master": True, "provision_determined_cpu_agents": cpu_agents}
        self.lab.write_inventory(self.inventory, self.names, {self.cpu.name: own | more})

    def provision(self, *arguments, **settings):
        given = self.settings | {f"provision_determined_{k}": v for k, v in settings.items()}
        return super().provision(*arguments, "-e", json.dumps(given))

    def sql(self, statement):
        psql = f"docker exec -i {DB} psql -U postgres -At determined"
        return self.cpu.run(psql, input=statement).stdout.split()


@pytest.fixture(scope="module")
def cluster(lab, tmp_path_factory):
    cluster = Cluster(lab, tmp_path_factory.mktemp("determined"))
    try:
        cluster.start()
        cluster.first = cluster.provision("-vvv")
        yield cluster
    finally:
        cluster.remove()


def messages(result, name):
    return " ".join(finding["message"] for finding in result.nodes[name]["findings"])


def test_one_run_makes_the_cluster_and_tries_jupyterlab(cluster):
    first = cluster.first
    assert first.states == {"gpu01": "changed", "cpu01": "changed"}, first.stdout
    assert first.nodes["cpu01"]["applied"] == [
        *("docker-install", "determined-checkpoints", "determined-database"),
        *("determined-master", "determined-user", "determined-agents"),
    ]
    assert first.codes("gpu01") == first.codes("cpu01") == []
    assert f"https://{cluster.cpu.address}:8080/det/" in messages(first, "cpu01")
    assert "JupyterLab ran on a GPU" in messages(first, "cpu01")
    assert cluster.sql("SELECT count(*) FROM sessions") == ["0"]


def test_no_password_is_in_a_log_or_shown_by_docker(cluster):
    seen = [cluster.first.stdout, cluster.first.stderr]
    seen += [path.read_text() for path in cluster.folder.rglob("*.log")]
    for node in (cluster.cpu, cluster.gpu):
        look = (
            "journalctl; for c in $(docker ps -aq); do docker inspect $c; docker logs $c 2>&1; done"
        )
        seen.append(node.run(look).stdout)
    assert "POSTGRES_PASSWORD_FILE" in seen[-2]
    assert [word for word in ("Adm1n", DATABASE, "PRIVATE KEY") if word in "".join(seen)] == []


def test_the_master_speaks_tls_and_takes_only_its_own_agents(cluster):
    api = cluster.api()
    assert api.ask("master")["telemetryEnabled"] is False
    assert (api.accepts("admin", ADMIN), api.accepts("determined", ADMIN)) == (True, False)
    with pytest.raises(ApiError):
        Master(cluster.cpu.address, 8080, None).version()

    # An agent as its manual starts it, with TLS and no certificate of its own.
    config = json.dumps({"security": {"tls": {"enabled": True, "master_cert": "/authority"}}})
    image = f"{cluster.settings['provision_determined_repository']}/determined-agent:{images.OLD}"
    stranger = cluster.gpu.run(
        "cat >/root/agent.yaml; timeout 60 docker run --rm --network host"
        f" -v /root/agent.yaml:/etc/determined/agent.yaml -v {AUTHORITY}:/authority"
        f" -e DET_MASTER_HOST={cluster.cpu.address} -e DET_MASTER_PORT=8080"
        f" -e DET_AGENT_ID=stranger -e DET_SLOT_TYPE=cpu -e DET_RESOURCE_POOL=cpu {image}",
        input=config,
        check=False,
    )
    assert "403: Forbidden" in stranger.stderr


def test_checkpoints_on_each_nodes_own_disk_block(cluster):
    result = cluster.provision("plan", checkpoints="/var/lib/determined/checkpoints")
    assert result.states == {"gpu01": "blocked", "cpu01": "blocked"}, result
    assert result.codes("gpu01") == ["determined-checkpoints-not-shared"]


def test_determineds_own_client_understands_the_stand_in(cluster):
    script = Path(images.__file__).with_name("client.py")
    url, authority = f"https://{cluster.cpu.address}:8080", cluster.folder / "authority.crt"
    authority.write_text(cluster.api().authority)
    direct = {"no_proxy": cluster.cpu.address, "HOME": str(cluster.folder)}
    direct |= {"REQUESTS_CA_BUNDLE": "", "CURL_CA_BUNDLE": ""}  # they would replace the authority
    argv = (images.real_client(), "-I", script, url, cluster.image, authority)
    result = run(*argv, cwd=cluster.folder, env=direct, input=ADMIN)
    gpus = len(cluster.first.nodes["gpu01"]["gpus"])
    assert json.loads(result.stdout) == {
        "refused": True,
        "version": images.OLD,
        "slots": {"cpu01-cpu-1": ["CPU"], "cpu01-cpu-2": ["CPU"], "gpu01": ["CUDA"] * gpus},
        "tasks": ["gpu01"],
        "earlier": ["TERMINATED"],
        "notebook": ["RUNNING", "CUDA", "TERMINATED"],
    }


@pytest.mark.slow
def test_an_image_that_cannot_be_had_leaves_all_running(cluster):
    before = [
        node.run("docker ps -qf name=provision").stdout for node in (cluster.cpu, cluster.gpu)
    ]
    result = cluster.provision("--yes", version="0.99.0")
    assert result.codes("cpu01") == ["determined-image-unavailable"], result
    assert result.codes("gpu01") == ["determined-image-unavailable"]
    after = [node.run("docker ps -qf name=provision").stdout for node in (cluster.cpu, cluster.gpu)]
    assert after == before


def test_an_upgrade_with_a_new_password_keeps_the_database(cluster):
    before = cluster.sql("SELECT id FROM cluster_id")
    cluster.settings["provision_determined_database_password"] = NEW_DATABASE
    cluster.describe(cpu_agents=1)
    result = cluster.provision("--yes", version=images.NEW)
    assert result.status == 0, result
    assert result.changes("cpu01") == [
        *("determined-dump", "determined-master", "determined-agents", "determined-agents-remove")
    ]
    dump = f"/var/lib/provision/determined-dumps/before-{images.NEW}.dump"
    dumped = cluster.cpu.run(f"docker exec -i {DB} pg_restore -f - -t migrations <{dump}").stdout
    assert (images.OLD in dumped, images.NEW in dumped) == (True, False)
    assert cluster.cpu.run(f"stat -c %a {dump}").stdout.strip() == "600"
    assert cluster.sql("SELECT id FROM cluster_id") == before
    assert cluster.sql("SELECT * FROM migrations ORDER BY 1") == [images.OLD, images.NEW]

    refused = cluster.provision("plan", database_image="postgres:18")
    assert refused.codes("cpu01") == ["determined-postgres-major", "determined-downgrade"]
    cluster.settings["provision_determined_version"] = images.NEW


@pytest.mark.slow
def test_an_agent_that_lost_a_gpu_is_repaired_and_a_failed_notebook_is_told(cluster):
    cluster.gpu.run(f"docker exec {AGENT} rm /dev/nvidia0")
    broken = cluster.provision("verify", "--limit", "gpu01")
    assert broken.codes("gpu01") == ["determined-no-gpu"], broken

    result = cluster.provision("--yes", notebook_image=f"{cluster.image}-absent")
    assert result.nodes["gpu01"]["applied"] == ["determined-agents"], result
    assert result.codes("cpu01") == ["determined-notebook-failed"]
    assert cluster.gpu.run("docker ps -aqf name=task-").stdout == ""
