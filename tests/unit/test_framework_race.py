"""A framework check gives way to a job that starts after it has begun."""

import pytest

from provisioner.node.platforms import frameworks

ENGINE = {"name": "docker", "login": None, "pulls": True}
DAEMON = {"pid": "1", "name": "nvidia-persiste", "container": None}
OWN = {"pid": "2", "name": "python", "container": "c0ffee"}
JOB = {"pid": "3", "name": "train", "container": None}


@pytest.mark.parametrize(
    ("comes", "stays", "holders", "verbs"),
    [("pull", 9, ["train"], []), ("run", 9, ["train"], ["run", "rm"]), ("run", 1, None, ["run"])],
)
def test_a_job_that_comes_during(monkeypatch, tmp_path, comes, stays, holders, verbs):
    users, ran = [DAEMON], []

    def pull(*_):
        users.extend([JOB] if comes == "pull" else [])
        return {"pull": {"status": 0}}

    def run(argv, deadline=0, give_up=None):
        ran.append(argv[3])
        for word in (each for each in argv if each.startswith("--cidfile=")):
            (tmp_path / word.partition("=")[2]).write_text(OWN["container"])
            for second in range(4):
                users[1:] = [OWN, JOB] if second < stays else [OWN]
                if give_up():
                    return {"status": None, "stdout": "", "stderr": ""}
        return {"status": 0, "stdout": "", "stderr": ""}

    monkeypatch.setattr(frameworks.gpu_users, "claims", lambda _: {})
    monkeypatch.setattr(frameworks.docker, "run_containers", pull)
    monkeypatch.setattr(frameworks.runs, "first_known", lambda *_: None)
    monkeypatch.setattr(frameworks.runs, "MEMORY", str(tmp_path))
    monkeypatch.setattr(frameworks.work, "look", lambda: {"processes": users, "containers": []})
    monkeypatch.setattr(frameworks, "run", run)
    answer = frameworks.run_program(ENGINE, "image", [], [], 60)
    assert (answer.get("holders"), ran) == (holders, verbs)
