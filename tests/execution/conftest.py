import pytest

from tests.execution.support import Rig
from tests.harness.cluster import configmap
from tests.harness.gateway import gateway_here
from tests.harness.proxy import lasting_proxy

proxy = lasting_proxy("session")


@pytest.fixture(scope="session")
async def proxied(proxy, tmp_path_factory):
    """A gateway with its own copy of the shipped policy, which reaches the sandbox through the proxy."""
    async with gateway_here(tmp_path_factory.mktemp("proxied"), proxy.kubeconfig, policy={}) as gateway:
        yield gateway, await gateway.person()


@pytest.fixture
async def rig(proxied, proxy, cluster, namespace):
    gateway, approver = proxied
    proxy.requests.clear()
    return Rig(gateway, await gateway.agent(), approver, proxy, cluster, namespace)


@pytest.fixture
async def maps(cluster, namespace):
    """The ConfigMaps a, b and c, each with `value: old`."""
    return await cluster.apply([configmap(name, namespace, value="old") for name in "abc"])


@pytest.fixture
def direct_rig(gateway, agent, approver, cluster, namespace):
    """Without the proxy, for tests that make many requests and inject no fault."""
    return Rig(gateway, agent, approver, None, cluster, namespace)
