"""Determined's plans, checks and bad input, from described nodes."""

import json

import pytest

from provisioner.errors import InputError, ParseError
from provisioner.node.platforms.determined import DATABASE, GPU_AGENT, MASTER
from provisioner.platforms.determined.plan import PLATFORM
from provisioner.settings import secrets
from provisioner.settings.validate import InvalidSettings, validate
from provisioner.stages import delivery, on_node
from provisioner.stages import plan as stages
from provisioner.stages.bundles import Checked
from provisioner.stages.members import find_members
from tests.unit import nodes
from tests.unit.determined_cluster import CPU, CUDA, PASSWORDS, Cluster, variables
from tests.unit.test_image_planning import bundle


@pytest.fixture
def cluster(store):
    return Cluster(store)


@pytest.mark.parametrize(
    ("hosts", "cause"),
    [
        ({"a": variables()}, "no master among a"),
        ({name: variables(master=True, **PASSWORDS) for name in "ab"}, "2 masters"),
        ({"a": variables(master=True, admin_password="Admin-pass-1")}, "database_password is not"),
        ({"localhost": variables(master=True, **PASSWORDS), "b": variables()}, "cannot reach"),
        ({"a": variables(master=True, **PASSWORDS), "b": variables(version="0.37.0")}, "0.38.1"),
        (
            {"a": variables(master=True, notebook=True, **PASSWORDS) | {"provision_bundle": "b"}},
            "would be pulled",
        ),
    ],
)
def test_bad_input(hosts, cause):
    with pytest.raises(InputError, match=cause):
        find_members(hosts, {name: validate(each) for name, each in hosts.items()}, hosts)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("admin_password", weak) for weak in ("password", "Short-1", "NO-SMALL-1", 12345678)),
        ("admin_password", "Line-break-1\n"),
        ("database_password", "Breaks/the-url-1"),
    ],
)
def test_a_weak_password_is_refused_and_not_shown(name, value):
    with pytest.raises(InvalidSettings) as refusal:
        validate(variables(**{name: value}))
    (problem,) = refusal.value.problems.values()
    assert problem.cause == f"provision_determined_{name} is not usable."


@pytest.mark.parametrize("image", ["postgres", "postgres:latest", "postgres:10", "host:14/pg"])
def test_the_databases_image_must_tell_a_supported_major_version(image):
    with pytest.raises(InvalidSettings):
        validate(variables(database_image=image))


def test_only_the_master_is_sent_the_passwords():
    master, agent = (validate(variables(master=each, **PASSWORDS)) for each in (True, False))
    assert set(secrets.needed(master)) - set(secrets.needed(agent)) == {
        f"provision_determined_{name}" for name in PASSWORDS
    }
    assert "Admin-pass-1" not in master.model_dump_json()


@pytest.mark.parametrize(
    "garbled", [None, {"containers": []}, {"bridge": "x"}, {"database": {"determined": "x"}}]
)
def test_a_garbled_survey_is_not_read(garbled):
    with pytest.raises(ParseError):
        PLATFORM.parse(garbled)


def test_a_new_cluster_and_then_nothing(cluster):
    cluster.plan()
    assert [*cluster.changes("head")] == [
        f"determined-{n}" for n in ("checkpoints", "database", "master", "user", "agents")
    ]
    (agent,) = cluster.agents("gpu01")
    assert set(agent["options"]) >= {
        *("--gpus=all", "--env=NVIDIA_DRIVER_CAPABILITIES=compute,utility"),
        *("--env=DET_MASTER_HOST=head", "--restart=unless-stopped"),
    }
    cluster.converge().plan()
    assert cluster.changes("head") == cluster.changes("gpu01") == {}
    assert (cluster.check("head"), cluster.check("gpu01")) == ([("dashboard", "info")], [])


@pytest.mark.parametrize(
    ("desktop", "hosts"),
    [(False, ["127.0.0.1", "172.17.0.1"]), (True, ["host.docker.internal"] * 2)],
)
def test_a_lone_node_uses_no_address_that_can_change(cluster, desktop, hosts):
    del cluster.variables["gpu01"]
    cluster.seen["head"]["desktop"] = desktop
    options = cluster.plan().agents("head")[0]["options"]
    assert [each.rpartition("=")[2] for each in options if "MASTER_HOST" in each] == hosts
    assert ("--runtime=nvidia" in options) is not desktop


def test_a_node_without_a_gpu_gets_docker_with_the_proxy_and_cpu_agents(cluster):
    cluster.kind = "cpu"
    cluster.variables["gpu01"] |= variables(cpu_agents=3) | {"provision_proxy": "http://p.example"}
    cluster.seen = {name: {} for name in cluster.seen}
    assert [*cluster.plan().changes("gpu01")] == [
        *("site-proxy", "docker-install", "docker-proxy", "determined-checkpoints"),
        "determined-agents",
    ]
    assert (len(cluster.agents("gpu01")), len(cluster.agents("head"))) == (3, 1)
    (config,) = cluster.step("head", "lead")["master"]["files"].values()
    assert json.loads(config)["resource_manager"]["default_compute_resource_pool"] == "cpu"


def test_a_bundle_brings_the_images_to_a_node_without_a_gpu(cluster, tmp_path):
    names = ["ubuntu:24.04", *PLATFORM.images(validate(cluster.variables["head"]))]
    carried = bundle(tmp_path / "site.bundle", names)
    (tmp_path / "bundle_index").write_text(Checked(bundles=[carried]).model_dump_json())
    cluster.bundle_index = str(tmp_path / "bundle_index")
    for each in cluster.variables.values():
        each["provision_bundle"] = carried.name
    docker = {"running": True, "info": nodes.survey("converged")["docker"]["info"]}
    survey = nodes.survey(
        "cpu", {"docker": docker, "platforms": {"determined": {"containers": {}}}}
    )
    stages.prepare(
        cluster.store,
        {"head": validate(cluster.variables["head"])},
        "apply",
        None,
        cluster.bundle_index,
    )
    survey["stores"] = {"docker": {"root": "/data", "images": {name: [] for name in names}}}
    survey["units"] = nodes.survey("converged")["units"]
    cluster.store.save(on_node.survey(cluster.store.load("head"), lambda *_: survey))
    assert not stages.plan(cluster.store, 0, limited=False)
    assert [image.name for image in delivery.due(cluster.store.load("head"))] == names
    lead = cluster.step("head", "lead")
    assert [
        each["pulls"] for each in (lead["database"], lead["master"], *cluster.agents("head"))
    ] == [False] * 3


def test_an_upgrade_counts_as_a_restart_and_leaves_the_database_running(cluster):
    cluster.converge().set(version="0.39.0")
    assert cluster.plan().changes("head") == dict.fromkeys(
        ("determined-master", "determined-agents"), "restart"
    ) | {"determined-dump": "none"}
    assert cluster.step("head", "lead")["database"] is None


@pytest.mark.parametrize(
    ("setting", "codes"),
    [
        ({"version": "0.9.0"}, ["determined-downgrade"]),
        ({"database_image": "postgres:16"}, ["determined-postgres-major"]),
        ({"database_image": f"registry.example:50/postgres:14.9@sha256:{'0' * 64}"}, []),
    ],
)
def test_what_would_lose_the_database_is_refused(cluster, setting, codes):
    cluster.converge().set(**setting)
    assert cluster.plan().codes("head") == codes


def test_the_master_does_not_move_away_from_its_database(cluster):
    cluster.converge().variables = {"head": variables(), "gpu01": cluster.variables["head"]}
    assert cluster.plan().codes("head") == cluster.codes("gpu01") == ["determined-master-moved"]


@pytest.mark.parametrize(
    ("name", "image", "state", "told", "blocked"),
    [
        ("determined-master", "determinedai/determined-master", "running", True, True),
        ("determined-agent", "determinedai/determined-agent", "running", True, True),
        (DATABASE, "postgres:10", "exited", True, True),
        ("determined-master", "determinedai/determined-master", "exited", True, False),
        ("determined-agent", "determinedai/determined-agent", "exited", False, False),
    ],
)
def test_someone_elses_container_is_never_replaced(cluster, name, image, state, told, blocked):
    cluster.seen["head"]["containers"] = {name: {"image": image, "state": state}}
    assert cluster.plan().codes("head") == ["determined-foreign"] * told
    assert cluster.store.load("head").plan.blocked is blocked


def test_another_engine_is_refused(cluster):
    cluster.kind = "podman"
    assert "determined-needs-docker" in cluster.plan().codes("gpu01")


@pytest.mark.parametrize("where", ["container", "master"])
def test_an_agent_without_its_gpus_is_repaired(cluster, where):
    cluster.converge()
    if where == "container":
        cluster.seen["gpu01"]["agent_smi"] = {
            "status": 255,
            "stdout": "Unknown Error",
            "stderr": "",
        }
    else:
        cluster.seen["head"]["sight"]["agents"]["gpu01"] = []
    assert cluster.plan().changes("gpu01") == {"determined-agents": "restart"}
    assert [each.code for each in cluster.store.load("gpu01").plan.repairs] == ["determined-no-gpu"]
    assert cluster.check("gpu01") == [("no-gpu", "error")]


@pytest.mark.parametrize(
    ("agents", "found"),
    [
        ({}, ("slots-differ", "error")),
        ({"gpu01": [CUDA, CPU]}, ("slots-differ", "error")),
        ({"gpu01": [CUDA, CUDA | {"enabled": False}]}, ("slots-disabled", "warning")),
    ],
)
def test_the_masters_slots_must_be_the_nodes_gpus(cluster, agents, found):
    cluster.converge().seen["head"]["sight"]["agents"] = agents
    assert cluster.plan().check("gpu01") == [found]


def test_without_the_masters_node_the_slots_are_not_called_checked(cluster):
    cluster.converge().left_out = ["head"]
    assert cluster.plan().changes("gpu01") == {}
    assert cluster.check("gpu01", reach={"version": "0.38.1"}) == [("slots-unchecked", "warning")]
    assert cluster.check("gpu01", reach={"failure": "no"}) == [("master-unreachable", "error")]


def test_the_masters_faults(cluster):
    cluster.converge().plan()
    blank, unknown = {"users": ["determined"]}, {"users": [], "failure": "HTTP 500"}
    assert cluster.check("head", open_accounts=blank) == [("blank-password", "error")]
    assert cluster.check("head", open_accounts=unknown) == [("master-unreachable", "error")]
    with pytest.raises(ParseError):
        cluster.check("head", open_accounts=None)
    cluster.seen["head"]["sight"] = {"login_refused": True}
    assert cluster.plan().check("head") == [("login-refused", "error")]
    cluster.seen["head"]["sight"] = {"failure": "timed out"}
    assert cluster.plan().check("head") == [("master-unreachable", "error")]
    for name in (MASTER, GPU_AGENT):
        cluster.seen["head"]["containers"][name]["state"] = "exited"
    assert cluster.plan().check("head") == [("not-running", "error")] * 2
    assert cluster.changes("head") == {
        f"determined-{n}": "none" for n in ("master", "user", "agents")
    }


@pytest.mark.parametrize(
    ("notebook", "code"),
    [
        ({"state": "STATE_RUNNING", "devices": ["TYPE_CUDA"]}, "notebook"),
        ({"state": "STATE_RUNNING", "devices": ["TYPE_CPU"]}, "notebook-failed"),
        ({"state": "STATE_PULLING", "devices": ["TYPE_CUDA"]}, "notebook-failed"),
        (
            {"state": "STATE_RUNNING", "devices": ["TYPE_CUDA"], "failure": "kill"},
            "notebook-failed",
        ),
    ],
)
def test_jupyterlab_must_run_on_a_gpu_and_end(cluster, notebook, code):
    cluster.converge().set(notebook=True)
    assert cluster.plan().check("head", try_notebook=notebook)[0][0] == code


def test_jupyterlab_is_not_queued_behind_real_work(cluster):
    cluster.converge().set(notebook=True)
    cluster.seen["head"]["sight"]["agents"] = {"head": [CUDA | {"busy": True}] * 2}
    assert cluster.plan().check("head")[0] == ("notebook-skipped", "warning")
