import pytest

from tests.harness.kubeconfigs import opened
from tests.harness.proxy import FaultProxy


@pytest.fixture
async def proxy(sandbox, tmp_path):
    async with FaultProxy.start(sandbox, tmp_path) as started:
        yield started


@pytest.fixture
async def ours(proxy):
    async with opened(proxy.kubeconfig) as cluster:
        yield cluster
