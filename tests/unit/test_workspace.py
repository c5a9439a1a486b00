from pathlib import Path

from provisioner.runner.call import build_argv, build_environment
from provisioner.runner.inputs import Inputs
from provisioner.runner.options import Options
from provisioner.runner.workspace import workspace

INPUTS = Inputs(("/site/prod",), dict.fromkeys("abcdefgh"), arguments=("--extra-vars=@p",))


def test_a_pipe_gives_its_secret_to_each_reader_and_leaves_nothing():
    with workspace() as space:
        path = Path(space.pipe(b"hunter2" * 20_000))
        assert {path.read_bytes() for _ in range(50)} == {b"hunter2" * 20_000}
        assert path.is_fifo()
    assert not space.folder.exists()


def test_the_command_line():
    argv = build_argv("plan", Options(limit="-a", user="ops", verbose=2), INPUTS, {}.get)
    assert argv[2:] == [
        "--inventory=/site/prod",
        "--limit=-a",
        "--forks=8",
        "--user=ops",
        "-vv",
        "--extra-vars=@p",
        "gpu.provision.plan",
    ]


def test_the_operators_own_ansible_settings_stand():
    configured = {"DEFAULT_FORKS": 3, "pipelining": False, "ssh_args": "-F site"}.get
    assert "--forks=3" in build_argv("plan", Options(), INPUTS, configured)
    environment = build_environment(INPUTS, Path("/s"), configured, ["/theirs"], [])
    assert not {"ANSIBLE_PIPELINING", "ANSIBLE_SSH_ARGS"} & set(environment)
    assert environment["ANSIBLE_COLLECTIONS_PATH"].endswith(":/theirs")
