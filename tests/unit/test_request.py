"""Requests: what they say of nodes, what they keep to the site, and how they are read."""

import contextlib
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from provisioner.builder import urls
from provisioner.builder.describe import describe
from provisioner.builder.request import (
    Request,
    overridden,
    read_request,
    request_text,
    settings_from,
)
from provisioner.builder.solve import bare_node, solve
from provisioner.builder.targets import parse_target
from provisioner.builder.urls import RepoMap
from provisioner.catalog import load_catalog
from provisioner.errors import InputError, ParseError
from provisioner.planning.model import Node
from provisioner.planning.plan import draft_of, plan_node
from provisioner.settings.validate import validate
from provisioner.survey.dry_run import parse_dry_run
from provisioner.survey.facts import parse_survey
from provisioner.survey.origins import Origins, Source
from provisioner.survey.raw import RawDryRun, Survey
from tests.command import provision
from tests.unit import nodes
from tests.unit.test_findings import ALL_CASES

MIRROR = Source(url="http://mirror.corp.example/debian", suite="trixie", components=("main",))
FORMAT_1 = Path(__file__).with_name("requests") / "format-1.request"


def surveyed(name="bare", collected=None, **settings):
    facts = parse_survey(Survey.model_validate(nodes.survey(name, collected)))
    given = validate({f"provision_{key}": value for key, value in settings.items()})
    tied = ("libc-bin", "libc6", *facts.packages.keys() & {"linux-image-amd64"})
    return Node(given, facts, load_catalog()), Origins(sources=(MIRROR,), tied=tied)


def wanted(group, kind=0):
    kind = group.nodes[kind]
    return draft_of(bare_node(group, kind, settings_from(kind.settings))).needs.install


def test_alike_nodes_are_one_entry_and_one_without_a_gpu_is_none():
    fleet = {f"gpu{n}": surveyed() for n in range(50)} | {"cpu": surveyed("cpu")}
    (group,) = describe(fleet)
    assert [(kind.kernels, kind.gpus) for kind in group.nodes] == [(("6.12.10-amd64",), ("20b0",))]
    assert group.tied == ("libc-bin", "libc6")


def test_a_new_node_is_asked_for_at_the_version_of_its_peers():
    (group,) = describe({"old": surveyed("converged"), "new": surveyed()})
    versions = {kind.settings["driver_version"] for kind in group.nodes}
    assert versions == {surveyed("converged")[0].facts.driver.libraries}


def test_no_node_whose_own_plan_can_be_made_is_refused_a_bundle():
    described = 0
    # One of those that differ only in their evidence.
    kinds = {(c.get("node"), str(c.get("settings")), *c.get("collected", ())): c for c in ALL_CASES}
    for case in kinds.values():
        settings = {k.removeprefix("provision_"): v for k, v in case.get("settings", {}).items()}
        with contextlib.suppress(ParseError, ValidationError):
            node, origins = surveyed(case.get("node", "bare"), case.get("collected"), **settings)
            if node.facts.gpus and not plan_node(node).blocked:
                described += len(describe({case["name"]: (node, origins)}))
    assert described > 100


def test_a_node_that_lists_no_archive_is_given_its_distributions():
    (group,) = describe({"gpu01": (surveyed()[0], Origins())})
    assert ("alias:debian", "trixie") in {(each.url, each.suite) for each in group.sources}


def test_a_new_nodes_flavour_follows_a_version_that_is_chosen_outside():
    (group,) = describe({"gpu01": surveyed("ubuntu")})
    older = wanted(overridden(group, {"driver_version": "535"}, upgrade=False))
    assert "nvidia-dkms-535" in older


class Mirror:
    """A resolver that has dropped the driver. It notes what it is asked to gather."""

    def dry_run(self, question):
        offers = {"nvidia": dict.fromkeys(("nvidia-kernel-open-dkms", "nvidia-driver-cuda"))}
        offers["nvidia"]["datacenter-gpu-manager-4-cuda13"] = ["1:4.4.1-1"]
        answer = nodes.rehearsal(question.model_dump(), "", offers)
        return parse_dry_run(RawDryRun.model_validate(answer), "apt")

    def closure(self, question, besides, origins):
        self.names = {*question.commands["install"], *besides.if_offered}
        return {}


def test_a_driver_that_the_nodes_have_and_the_mirror_has_dropped_is_only_a_warning():
    trusted = {name.removeprefix("provision_"): key for name, key in nodes.TRUST_THE_KEY.items()}
    (group,) = describe({"gpu01": surveyed("converged", dcgm=True, **trusted)})
    mirror, warnings = Mirror(), []
    context = SimpleNamespace(reporter=SimpleNamespace(warn=warnings.append))
    solve(group, mirror, (), context)
    assert "have a driver that the repositories no longer offer" in warnings[0]
    assert {
        "linux-headers-6.12.10-amd64",
        "dkms",
        "datacenter-gpu-manager-4-cuda13",
    } <= mirror.names
    with pytest.raises(InputError, match="is not offered"):
        solve(overridden(group, {}, upgrade=True), mirror, (), context)


def test_nodes_that_no_driver_suits_are_named_before_anything_is_written():
    pascal = surveyed(collected={"gpus": ["1b38"]}, driver_version=595)
    with pytest.raises(InputError, match=r"gpu\[1-2\]: Driver 595 does not support"):
        describe({"gpu1": pascal, "gpu2": pascal, "gpu3": surveyed()})


def test_a_name_that_a_request_cannot_hold_is_explained():
    odd = surveyed(collected={"files": {"/proc/sys/kernel/osrelease": "6.1 custom"}})
    with pytest.raises(InputError, match=r"gpu01: A request cannot hold '6\.1 custom'"):
        describe({"gpu01": odd})


def test_a_request_names_nothing_of_the_site(tmp_path):
    token = "Zk3v9Qw1Xp7Lm2Rt8Bn4"
    node = surveyed(
        driver_repo_url=f"https://10.1.2.3:8443/{token}/cuda/{{dist}}/{{arch}}",
        toolkit_repo_url="http://cache.corp.example:3142/inner.corp.example/stable/{format}/{arch}",
        docker_repo_url="file:///srv/corp/docker/{os}",
        test_image="registry.corp.example/old.corp.example/base:1",
        epel_url="http://cache.corp.example/10.1.2.4",
        bundle_images="nvcr.io/nvidia/pytorch:25.01-py3",
        registry_login="ops:hunter2",
        proxy="http://proxy.corp.example:3128",
        no_proxy="corp.example",
    )
    added = Source(url="http://repo.corp.example/el", id="repo.corp.example_el")
    node, aliases = (node[0], Origins(sources=(MIRROR, added))), urls.Aliases()
    groups = [urls.hidden(each, aliases) for each in describe({"gpu01.corp.example": node})]
    text = request_text(Request(format=1, systems=groups))
    assert not re.search(f"corp|10\\.1|gpu01|hunter2|{token}", text)
    assert "nvcr.io/nvidia/pytorch" in text
    assert len(text.splitlines()) < 40

    (tmp_path / "request").write_text(text)
    (group,) = read_request(tmp_path / "request").systems
    with pytest.raises(InputError, match="--repo-map mirror-1=URL"):
        urls.check_known([group], RepoMap())
    outside = RepoMap.parse(f"{name}=https://{name}.example" for name in aliases.names.values())
    found = urls.mapped(group, outside)
    urls.check_known([found], outside)
    assert found.sources[0].url == "https://mirror-1.example/debian"
    url = settings_from(found.nodes[0].settings).driver_repo_url
    assert re.fullmatch(r"https://mirror-\d\.example/cuda/\{dist\}/\{arch\}", url)


def test_a_vendors_own_url_can_be_mapped():
    (group,) = describe({"gpu01": surveyed()})
    mirror = RepoMap.parse(["nvidia.github.io=https://mirror.example/toolkit"])
    settings = settings_from(urls.mapped(group, mirror).nodes[0].settings)
    assert (
        settings.toolkit_repo_key_url == "https://mirror.example/toolkit/libnvidia-container/gpgkey"
    )


def test_an_upgrade_is_not_met_by_what_the_nodes_have():
    (group,) = describe({"gpu01": surveyed("converged")})
    assert group.nodes[0].has == ("driver", "headers", "toolkit")
    (kind,) = overridden(group, {}, upgrade=True).nodes
    assert (kind.settings["driver_version"], kind.has) == ("595", ("headers",))


def test_a_request_of_format_1_opens():
    debian, rocky = read_request(FORMAT_1).systems
    assert "nvidia-fabricmanager" in wanted(
        urls.mapped(debian, RepoMap.parse(["mirror-2=http://m.example"]))
    )
    assert "kmod-nvidia-open-dkms" in wanted(rocky)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_request_that_went_through_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "request").write_text(FORMAT_1.read_text(), encoding=encoding, newline="\r\n")
    assert read_request(tmp_path / "request") == read_request(FORMAT_1)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("format: 1", "format: 2", "Upgrade provision"),
        ("format: 1", "", "names no format"),
        ("version: '13'", "version: 13", "systems.0.version"),
        ("libc-bin", "--purge", "systems.0.tied"),
        ("suite: trixie", 'suite: "trixie\\nTrusted: yes"', "suite"),
        ("nodes:", "nodes: [", ", line "),
        ("format: 1", "a: &a [1]\nformat: *a", "too involved"),
    ],
)
def test_a_damaged_request_is_refused_with_the_place(tmp_path, old, new, said):
    (tmp_path / "request").write_text(FORMAT_1.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=said):
        read_request(tmp_path / "request")


@pytest.mark.parametrize(
    ("text", "packages"),
    [
        ("os=debian13,kernel=6.12.10-amd64,gpu=L40S", {"linux-headers-6.12.10-amd64", "docker.io"}),
        ("Ubuntu 24.04, arm64, latest, gh200", {"linux-image-generic", "nvidia-dkms-580-open"}),
        ("os=ubuntu2204,gpu=1b38", {"nvidia-dkms-580"}),
        ("os=rocky9,kernel=5.14.0-1.el9,gpu=B200", {"kernel-devel-5.14.0-1.el9.x86_64", "nvlsm"}),
        ("os=ubuntu24.04,gpu=T4,secureboot=yes", {"nvidia-headless-no-dkms-580-server-open"}),
        ("os=alma9.5,gpu=H100+T4", {"nvidia-fabricmanager"}),
    ],
)
def test_a_target_needs_what_such_a_node_would(text, packages):
    assert packages <= wanted(parse_target(text)).keys()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--target", "debian13"], "os=ubuntu24.04"),
        (["--target", "os=suse15,gpu=T4"], "rocky9"),
        (["--target", "os=debian13,gpu=Voodoo"], "lspci"),
        (["--target", "os=debian13,arch=ppc64le,gpu=T4"], "x86_64 or aarch64"),
        (["--target", "os=debian13,kernel=$(id),gpu=T4"], "uname -r"),
        (["--target", "os=rocky9,gpu=T4"], "--repo-map rocky=URL"),
        (["--target", "os=debian13,gpu=T4", "-i", "a.example,"], "one or the other"),
        (["--target", "os=debian13,gpu=T4", "-e", "provision_dcmg=1"], "provision_dcgm?"),
        (["--target", "os=debian13,gpu=T4", "--package", "-y"], "--package"),
        (["--target", "os=debian13,gpu=T4", "-e", "provision_os_update=1"], "bundle request"),
        (["--request", "absent"], "No such file"),
    ],
)
def test_bad_input_to_create_is_explained_and_writes_no_bundle(tmp_path, arguments, said):
    result = provision(
        "bundle", "create", "-o", "site.bundle", "--cache=c", *arguments, cwd=tmp_path
    )
    assert (result.status, said in result.stderr) == (2, True), result
    assert not list(tmp_path.glob("*bundle*"))


def test_every_missing_tool_is_named_at_once(tmp_path):
    targets = ("--target=os=debian13,gpu=T4", "--target=os=rocky9,gpu=T4", "--cache=c")
    names = ("debian", "debian-security", "rocky")
    mirrors = (f"--repo-map={name}=http://{name}.example" for name in names)
    command = ("bundle", "create", "-o", "site.bundle", *targets, *mirrors)
    result = provision(*command, cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert result.status == 2, result
    assert {"apt-get", "skopeo"} < set(re.findall(r"A bundle needs (\S+)", result.stderr))
    assert "apt-get install skopeo" in result.stderr
