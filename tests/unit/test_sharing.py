from provisioner.settings.model import Settings
from provisioner.stages import on_node
from provisioner.stages.saved import Sharing
from provisioner.stages.state import Record
from provisioner.survey.raw import Survey, shaped
from tests.unit import nodes


def record(**changes):
    raw = shaped(Survey, nodes.survey("converged", changes))
    return on_node.surveyed(Record(name="gpu01", mode="plan", settings=Settings()), raw)


def test_nodes_keep_one_copy_of_what_is_equal_and_their_own_of_the_rest():
    sharing, records = Sharing(), [record(), record(packages={"dkms": "9.9"}), record()]
    first, other, like = shared = [sharing.shared(each) for each in records]
    assert shared == records
    assert like.facts.packages is first.facts.packages
    assert other.facts.packages != first.facts.packages
    assert other.facts.pci is first.facts.pci
