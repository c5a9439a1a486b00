"""CDSW 1.10, as a stand-in: a master without a GPU, and a worker with two."""

import json

from tests.fleet import DRIVER
from tests.platforms.cdsw import CONFIG, calls, deploy

TOKEN = "5ecre7c0ffee0042"
PARCEL = "/opt/cloudera/parcels/CDSW-1.10.5/scripts"
VOLUME = f"/var/lib/nvidia-docker/volumes/nvidia_driver/{DRIVER}"


def test_a_driver_change_is_one_window_that_resumes_and_keeps_the_token(site):
    worker, master = site.boot("converged", "cpu")
    deploy(master, worker, release="1.10.5")
    wanted = ("-e", "provision_driver_version=595.91.07 provision_cdsw_timeout=30")
    change = (*wanted, "--yes")
    config = master.run(f"cat {CONFIG}").stdout

    # The master's restart is allowed, and the worker's reboot is not.
    unallowed = site.provision(*change, "-e", "provision_kernel_version=latest")
    assert unallowed.codes("cpu01")[0] == "cdsw-window-waits", unallowed
    assert (master.run(f"cat {CONFIG}").stdout, calls(master, worker)) == (config, [])

    master.run("echo ERROR:: No space left on device >/etc/cdsw/fail-restart")
    failed = site.provision(*change, "--reboot")
    assert failed.states == {"gpu01": "skipped", "cpu01": "failed"}, failed
    assert "No space left on device" in failed.nodes["cpu01"]["findings"][0]["message"]
    assert calls(master, worker) == ["cpu01 restart"]
    master.run("rm /etc/cdsw/fail-restart")

    # The master comes back with another token, so the worker leaves and cannot join.
    master.run(f"sed -i s/^KUBE_TOKEN=lab123/KUBE_TOKEN=new456/ {CONFIG}")
    cut = site.provision(*change, "-vvv")
    assert cut.states == {"gpu01": "failed", "cpu01": "changed"}, cut
    assert cut.codes("gpu01") == ["cdsw-command-failed"]
    assert "Unable to join with token HIDDEN" in cut.stdout
    assert calls(master, worker) == ["cpu01 restart", "gpu01 stop", "gpu01 join"]

    worker.run(f"sed -i s/^KUBE_TOKEN=lab123/KUBE_TOKEN=new456/ {CONFIG}")
    saved = site.provision("plan", "--save-survey", "surveys", *wanted)
    assert (saved.changes("gpu01"), saved.changes("cpu01")) == (["cdsw-rejoin"], []), saved
    resumed = site.provision(*wanted)
    assert resumed.states == {"gpu01": "changed", "cpu01": "ok"}, resumed
    assert calls(master, worker) == ["gpu01 stop", "gpu01 join"]
    assert "/595.91.07/" in worker.run("cat /var/lib/cdsw/applied.conf").stdout

    kept = [path.read_text() for path in site.folder.rglob("*") if path.suffix in (".log", ".json")]
    assert len(kept) == 12  # five runs with a log and a record each, and two surveys
    assert not [text for text in (*kept, repr(cut), repr(resumed)) if TOKEN in text]

    # A volume that only a container shows to be wrong, and CDSW's count with it.
    worker.run(f"cd {VOLUME}/lib64; cp -a libnvidia-ml.so* ../../595.91.07/lib64")
    broken = site.provision("verify", "--limit", "gpu01", *wanted)
    assert broken.codes("gpu01") == ["cdsw-gpus-differ", "cdsw-volume-broken"], broken

    master.run(
        f"mkdir -p {PARCEL} && mv /usr/bin/cdsw {PARCEL} && ln -s {PARCEL}/cdsw /usr/bin "
        f"&& touch {CONFIG}"
    )
    parcel = site.provision("--limit", "cpu01", *change)
    assert (parcel.states, set(parcel.codes("cpu01"))) == (
        {"cpu01": "failed"},
        {"cdsw-manager-restart"},
    ), parcel


def session(node, name):
    """As an engine without a GPU."""
    node.run(f"systemd-run --unit {name} --setenv CDSW_ENGINE_ID={name} sleep 1h")


def test_no_session_is_ended_and_a_worker_that_cannot_join_stops_the_next(site):
    first, second, master = everyone = site.boot("converged", "converged", "cpu")
    deploy(master, first, second, release="1.5.0")
    config = first.run(f"cat {CONFIG}").stdout
    change = ("--yes", "--drain-timeout", "3", "-e", "provision_cdsw_timeout=5")

    session(master, "notebook")
    late = site.provision(*change)
    assert set(late.states.values()) == {"pending"}, late
    assert "the CDSW session notebook" in late.nodes["cpu01"]["findings"][0]["message"]
    assert (calls(*everyone), first.run(f"cat {CONFIG}").stdout) == ([], config)
    master.run("systemctl stop notebook")

    # A session starts on a worker after its wait, once its cdsw.conf has changed.
    later = f"until grep -q ENABLE=.true {CONFIG}; do sleep 0.2; done; CDSW_ENGINE_ID=late sleep 1h"
    second.run(f"systemd-run --unit late sh -c '{later}'")
    held = site.provision(*change)
    assert (held.states["cpu01"], calls(*everyone)) == ("pending", []), held
    assert "the CDSW session late on gpu02" in held.nodes["cpu01"]["findings"][0]["message"]
    second.run("systemctl stop late")

    for worker in (first, second):
        worker.run("echo ERROR:: refused >/etc/cdsw/fail-join")
    stopped = site.provision(*change)
    assert calls(*everyone) == ["cpu01 restart", "gpu01 reset", "gpu01 join"], stopped
    assert stopped.codes("gpu02")[0] == "cdsw-rejoin-stopped"

    master.run(f"touch {CONFIG}")
    touched = site.provision("plan")
    assert (touched.changes("cpu01"), touched.codes("cpu01")) == ([], ["cdsw-config-newer"]), (
        touched
    )


def test_the_nodes_outside_a_limit_are_surveyed_and_left_as_they_are(site):
    site.boot("converged")
    (other,) = site.boot("bare", gpus=("2330",))
    (gone,) = site.boot("cpu")
    gone.run("systemctl stop ssh.service ssh.socket", check=False)
    config = other.run(f"cat {CONFIG}").stdout

    result = site.provision("--limit", "gpu01", "-e", json.dumps({"provision_survey_timeout": 30}))
    assert result.states == {"gpu01": "blocked"}, result
    assert result.codes("gpu01") == ["cdsw-node-unseen", "cdsw-gpu-unsupported"]
    assert "cpu01, outside --limit, could not be seen. The node cannot be reached" in result.stdout
    assert other.run(f"cat {CONFIG}").stdout == config
