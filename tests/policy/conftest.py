import pytest

from gateway.policy.engine import Policy
from gateway.settings import Settings
from tests.policy.support import copy_policy, released_policy


@pytest.fixture(scope="module")
async def policy(tmp_path_factory):
    async with Policy.start(Settings(state=tmp_path_factory.mktemp("state"))) as started:
        yield started


@pytest.fixture
def folder(tmp_path):
    return copy_policy(tmp_path / "policy")


@pytest.fixture
def released(tmp_path):
    return released_policy(tmp_path / "released")


@pytest.fixture
def settings(tmp_path, folder):
    return Settings(state=tmp_path / "state", policies=folder)
