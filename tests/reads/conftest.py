import secrets
from types import SimpleNamespace

import pytest

from tests.harness.gateway import gateway_here
from tests.harness.proxy import FaultProxy


@pytest.fixture(scope="module")
async def home(cluster):
    """A namespace for a module's tests to share."""
    name = f"reads-{secrets.token_hex(4)}"
    await cluster.create_namespace(name)
    yield name
    await cluster.delete("Namespace", name)


@pytest.fixture(scope="session")
async def _behind_proxy(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxied")
    async with FaultProxy.start(sandbox, folder) as proxy, gateway_here(folder, proxy.kubeconfig) as gateway:
        yield SimpleNamespace(proxy=proxy, gateway=gateway, agent=await gateway.agent())


@pytest.fixture
def proxied(_behind_proxy):
    """An `agent` whose requests to the cluster pass through `proxy`."""
    _behind_proxy.proxy.requests.clear()
    return _behind_proxy
