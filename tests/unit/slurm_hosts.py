"""Hosts of a Slurm cluster, as its node script would describe them."""

from provisioner.node.platforms.slurm import Tree
from provisioner.planning.platforms import Member
from provisioner.platforms.slurm.plan import task_of
from provisioner.stages import cluster
from tests.unit.pipeline import plan_cases, restarted

START = "ClusterName=lab\nSlurmctldHost=head\nGresTypes=gpu\n"
RIGHT = "Name=gpu Type=a100 File=/dev/nvidia[0-1]"
NAME = "NVIDIA A100-SXM4-40GB"


def tree(slurm, gres):
    files = Tree("/nowhere/slurm.conf")
    files.edited = {"slurm.conf": slurm, "gres.conf": gres}
    return files


def shown(gres="gpu:a100:2(S:0,1)", state="IDLE", used="gpu:a100:0(IDX:N/A)", reason=""):
    lines = [f"Gres={gres}", f"GresUsed={used}", f"State={state} Weight=1", "Partitions=a,b "]
    lines += [f"Reason={reason} [slurm@2026-01-01T00:00:00]"] * bool(reason)
    return {"stdout": "".join(f"   {line}\n" for line in lines)}


def host(name, slurm, gres="", mig=(), start=START, settings=None, **more):
    """`head` is the controller. The others have two GPUs, and `mig` are profiles of the first."""
    files = tree(start + slurm, gres)
    told = {
        "hostname": name,
        "daemons": ["slurmctld" if name == "head" else "slurmd"],
        "version": "slurm-wlm 24.11.5",
        "conf": "/etc/slurm/slurm.conf",
        "slurm": list(files.lines("slurm.conf")),
        "gres": list(files.lines("gres.conf")),
        "cgroup": ["ConstrainDevices=yes"],
        "live": {"stdout": "ClusterName = lab\nGresTypes = gpu\n"},
        "plugins": ["gpu_generic.so", "gpu_nvidia.so", "gpu_nvml.so"],
    }
    if name != "head":
        ids = "".join(f"<gpu_instance_id>{n}\n<compute_instance_id>0\n" for n in range(len(mig)))
        listed = "".join(f"  MIG {each} Device 0: (UUID: MIG-0)\n" for each in mig)
        accesses = [f"gpu0/gi{n}{ci}/access" for n in range(len(mig)) for ci in ("", "/ci0")]
        told |= {
            "names": [name],
            "node": shown(),
            "smi": f"<gpu id=>\n{ids}<minor_number>0\n<gpu id=>\n<minor_number>1",
            "listing": {"stdout": f"GPU 0: {NAME} (UUID: 0)\n{listed}GPU 1: {NAME} (UUID: 1)\n"},
            "capabilities": {each: f"/dev/cap{n}" for n, each in enumerate(accesses)},
        }
    return {
        "node": "cpu" if name == "head" else "converged",
        "settings": {"provision_platforms": ["slurm"]} | (settings or {}),
        "collected": {"platforms": {"slurm": told | more}},
    }


def planned(store, mode="plan", **hosts):
    plan_cases(store, hosts, mode)
    return {record.name: record for record in store}


def in_cluster_part(store, before, after, verified):
    """The records when the cluster's part has been planned."""
    facts = {name: record.facts for name, record in planned(store, **after).items()}
    store.members = {r.name: Member(address=r.name, settings=r.settings) for r in store}
    plan_cases(store, before, "apply")
    for record in list(store):
        passed = record.name in verified
        record = restarted(record).changed(facts=facts[record.name])
        store.save(record.pass_verification() if passed else record.finish())
    cluster.plan(store)
    return {record.name: record for record in store}


def edited(record, slurm, gres, start=START):
    """The host's two files after its edits."""
    files = tree(start + slurm, gres)
    files.edit(task_of(record.node()).edits.unpacked())
    return files.text("slurm.conf").removeprefix(start).strip(), files.text("gres.conf").strip()
