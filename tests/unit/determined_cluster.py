"""A Determined cluster of described nodes, taken through planning."""

from provisioner.node.platforms.determined_tls import digest
from provisioner.planning.platforms import plan_cluster
from provisioner.platforms.determined.apply import STAGE
from provisioner.settings.validate import validate
from provisioner.stages import on_node
from provisioner.stages import plan as stages
from provisioner.stages.members import find_members
from tests.unit import nodes
from tests.unit.pipeline import answer_question

PASSWORDS = {"admin_password": "Admin-pass-1", "database_password": "Database-1"}
CUDA, CPU = ({"type": f"TYPE_{kind}", "enabled": True} for kind in ("CUDA", "CPU"))
SMI = {"status": 0, "stdout": "GPU 0: A100\nGPU 1: A100\n", "stderr": ""}
AUTHORITY, CHECKPOINTS = "the authority", "/var/lib/determined/checkpoints"


def variables(**own):
    given = {f"provision_determined_{name}": value for name, value in own.items()}
    return {"provision_platforms": ["determined"], **given}


class Cluster:
    """`head` is the master, and has GPUs as `gpu01` has."""

    def __init__(self, store):
        self.store, self.kind, self.bundle_index, self.left_out = store, "converged", None, ()
        self.variables = {"head": variables(master=True, **PASSWORDS), "gpu01": variables()}
        self.seen = {name: {"containers": {}, "bridge": "172.17.0.0/16"} for name in self.variables}

    def set(self, **own):
        for each in self.variables.values():
            each.update(variables(**own))

    def plan(self):
        store, names = self.store, [name for name in self.variables if name not in self.left_out]
        settings = {name: validate(nodes.TRUST_THE_KEY | self.variables[name]) for name in names}
        stages.prepare(store, settings, "apply", None, self.bundle_index)
        store.members = find_members(self.variables, settings, self.variables)
        survey = nodes.survey(self.kind)
        for name in names:
            own = survey | {"platforms": {"determined": self.seen[name]}}
            store.save(on_node.survey(store.load(name), lambda *_, own=own: own))
        rounds = 0
        while stages.plan(store, rounds, limited=False):
            rounds += 1
            for record in [each for each in store if each.plan.request]:
                answer = answer_question(record, {}, survey)
                store.save(on_node.resolve_packages(record, lambda *_, answer=answer: answer))
        return self

    def step(self, name, phase):
        return plan_cluster(self.store.load(name).node()).steps[phase].get("determined")

    def agents(self, name):
        return self.step(name, "join")["start"]["agents"]

    def converge(self):
        """Describe what carrying the plan out would leave."""
        self.plan()
        for name in self.variables:
            lead = self.step(name, "lead")
            specs = [*self.agents(name), *([lead["database"], lead["master"]] if lead else [])]
            made = {each["name"]: {"state": "running", "spec": each["spec"]} for each in specs}
            for each in (each for each in specs if each["credentials"]):
                made[each["name"]] |= {"authority": digest(AUTHORITY), "names": ["head"]}
            folder = {"file_system": "nfs", "marks": [f"{each}.1" for each in self.variables]}
            self.seen[name].update(
                containers=made, agent_smi=SMI, checkpoints={CHECKPOINTS: folder}
            )
            self.seen[name].update(authority=AUTHORITY, is_certified=True)
        self.seen["head"].update(
            database={"postgres": "14", "determined": "0.38.1"},
            config={"has_password": True, "default_pool": "gpu", "authority": AUTHORITY},
            sight={"version": "0.38.1", "agents": {name: [CUDA, CUDA] for name in self.variables}},
        )
        return self

    def changes(self, name):
        return {each.id: each.disruption for each in self.store.load(name).plan.changes}

    def codes(self, name):
        return [
            each.code for each in self.store.load(name).plan.findings if each.severity != "info"
        ]

    def check(self, name, **answers):
        answers = {"open_accounts": {"users": []}, "last_words": "", **answers}
        found = STAGE.check(self.store.load(name), lambda function, *__: answers[function.__name__])
        return [(each.code.removeprefix("determined-"), each.severity) for each in found]
