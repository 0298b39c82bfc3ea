import pytest

from tests.harness.cluster import deployment


class Shop:
    """Two Deployments, `cart` and `web`, of two replicas each."""

    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    async def replicas(self, *names):
        return tuple(
            [(await self.cluster.get("Deployment", name, self.namespace))["spec"]["replicas"] for name in names]
        )


@pytest.fixture
async def shop(cluster, namespace):
    await cluster.apply([deployment(name, namespace, 2) for name in ("cart", "web")])
    return Shop(cluster, namespace)
