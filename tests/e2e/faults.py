"""What must hold once a lab node has been broken in a known way."""

from tests.e2e import probes


def named(site, node, code, *arguments):
    """`plan` names the fault. Returns the finding."""
    plan = site.provision("plan", *arguments)
    found = [each for each in plan.nodes[node.name]["findings"] if each["code"] == code]
    assert found, plan
    return found[0]


def heals(site, node, code, *arguments):
    finding = named(site, node, code, *arguments)
    run = site.provision("--yes", "--reboot", *arguments)
    # A node is `changed` only if a second survey left nothing to plan and it passed verification.
    assert run.states[node.name] == "changed", run
    assert code not in run.codes(node.name), run
    return finding


def is_left_untouched(site, node, code, *arguments, state="blocked"):
    """`arguments` must include --yes and --reboot where even those may not make it act."""
    before = probes.files(node), probes.boot_id(node)
    finding = named(site, node, code, *arguments)
    run = site.provision(*arguments)
    assert run.states[node.name] == state, run
    assert code in run.codes(node.name), run
    assert (probes.files(node), probes.boot_id(node)) == before
    return finding
