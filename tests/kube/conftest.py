import pytest

from tests.harness.kubeconfigs import opened


@pytest.fixture
async def ours(proxy):
    async with opened(proxy.kubeconfig) as cluster:
        yield cluster
