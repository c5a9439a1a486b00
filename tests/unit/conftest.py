import pytest

from provisioner.stages.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")
