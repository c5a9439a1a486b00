"""A cluster without TLS is moved over and upgraded under running work, on the stand-ins."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from provisioner.node.platforms.determined_api import Master, reach
from tests.e2e.conftest import Site
from tests.e2e.test_live_drain import said
from tests.e2e.test_platform_determined import ADMIN, AGENT, DATABASE, DB, MASTER, SHARED, Cluster
from tests.lab.shell import wait_until
from tests.platforms.determined import images

OWN = "--restart=unless-stopped --label provision.determined.spec=earlier"


def install_without_tls(cluster):
    """The containers that provision made before it knew TLS."""
    repository = cluster.settings["provision_determined_repository"]
    config = {
        "db": {"host": DB, "port": "5432", "name": "determined", "user": "postgres"},
        "security": {"initial_user_password": ADMIN},
        "checkpoint_storage": {"type": "shared_fs", "host_path": SHARED},
        "resource_pools": [{"pool_name": "gpu"}, {"pool_name": "cpu"}],
        "resource_manager": {"type": "agent", "default_compute_resource_pool": "gpu"},
    }
    config["db"]["password"] = DATABASE
    data = "/var/lib/postgresql/data"
    cluster.cpu.run(
        f"""set -e
        mkdir -p /root/determined /var/lib/provision
        cat >/root/determined/master.yaml
        printf {DATABASE} >/root/password
        echo {images.OLD} >/var/lib/provision/determined-version
        docker network create provision-determined-net
        docker run -d {OWN} --name {DB} --network provision-determined-net -v {DB}:{data} \
          -v /root/password:/password -e POSTGRES_PASSWORD_FILE=/password -e PGDATA={data} \
          -e POSTGRES_DB=determined {cluster.settings["provision_determined_database_image"]}
        docker create {OWN} --name {MASTER} --network provision-determined-net -p 8080:8080 \
          {repository}/determined-master:{images.OLD}
        docker cp /root/determined {MASTER}:/etc/
        docker start {MASTER}""",
        input=json.dumps(config),
    )
    for node in cluster.gpus:
        node.run(
            f"docker run -d {OWN} --name {AGENT} --init --network host --gpus all"
            " -v /var/run/docker.sock:/var/run/docker.sock -e DET_SLOT_TYPE=cuda"
            f" -e DET_AGENT_ID={node.name} -e DET_RESOURCE_POOL=gpu -e DET_MASTER_PORT=8080"
            f" -e DET_MASTER_HOST={cluster.cpu.address}"
            " -e NVIDIA_DRIVER_CAPABILITIES=compute,utility"
            f" {repository}/determined-agent:{images.OLD}"
        )


@pytest.fixture
def cluster(lab, tmp_path):
    cluster = Cluster(lab, tmp_path)
    try:
        cluster.start(gpu_nodes=2, head="converged")
        cluster.describe(cpu_agents=0, provision_determined_gpu_agent=False)
        cluster.settings["provision_determined_notebook"] = False
        cluster.settings["provision_determined_version"] = images.NEW
        # So that nothing but Determined's own restarts is left to drain for.
        plain = Site.provision(cluster)
        assert plain.status == 0, plain
        install_without_tls(cluster)
        yield cluster
    finally:
        cluster.remove()


def created(node, name):
    return node.run(f"docker inspect -f '{{{{.Created}}}}' {name}").stdout.strip()


def test_the_move_to_tls_waits_for_every_task_and_takes_the_agents_one_by_one(cluster):
    plain = {"host": cluster.cpu.address, "port": 8080, "authority": None}
    old, head = Master(**plain), cluster.cpu.name
    assert wait_until(lambda: "version" in reach(plain), 90)
    with old.session("admin", ADMIN):
        assert wait_until(lambda: len(old.agents()) == 2, 90)
        config = {"environment": {"image": cluster.image}, "resources": {"slots": 0}}
        id = old.ask("notebooks", {"config": config})["notebook"]["id"]

        def state():
            return old.ask(f"notebooks/{id}")["notebook"]["state"]

        def enabled():
            return [slot["enabled"] for slots in old.agents().values() for slot in slots]

        assert wait_until(lambda: state() == "STATE_RUNNING", 90), state()
        part = cluster.provision("plan", "--limit", head)
        assert part.codes(head) == ["determined-agents-left-behind"], part
        apart = cluster.provision("plan", checkpoints="/var/lib/determined/checkpoints")
        assert "determined-checkpoints-not-shared" in apart.codes("gpu01"), apart

        late = cluster.provision("--yes", "--drain-timeout", "3")
        assert late.states[head] == "pending", late
        assert f"the Determined task in container {id[:8]}" in said(late, "drain-timeout", head)
        assert (state(), all(enabled())) == ("STATE_RUNNING", True)

        with ThreadPoolExecutor() as pool:
            run = pool.submit(cluster.provision, "--yes")
            try:
                assert wait_until(lambda: run.done() or not any(enabled()), 240)
                assert (state(), old.version()) == ("STATE_RUNNING", images.OLD)
            finally:
                old.ask(f"notebooks/{id}/kill", {})
            result = run.result()
    assert set(result.states.values()) == {"changed"}, result
    assert "determined-dump" in result.nodes[head]["applied"]

    new = cluster.api()
    assert (new.version(), new.accepts("determined", ADMIN)) == (images.NEW, False)
    with new.session("admin", ADMIN):
        slots = [slot["enabled"] for own in new.agents().values() for slot in own]
    assert slots == [True] * 4
    made = [created(cluster.cpu, MASTER), *(created(node, AGENT) for node in cluster.gpus)]
    assert made == sorted(made)
