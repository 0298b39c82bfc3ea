import secrets

import pytest
from hypothesis import HealthCheck, settings

from gateway.sandbox import Sandbox
from tests.harness.cluster import Cluster

settings.register_profile(
    "plangate", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("plangate")


@pytest.fixture(scope="session")
async def sandbox(tmp_path_factory):
    async with Sandbox.start(tmp_path_factory.mktemp("sandbox"), audit_log=True) as started:
        yield started


@pytest.fixture(scope="session")
async def cluster(sandbox):
    async with Cluster(sandbox) as client:
        yield client


@pytest.fixture
async def namespace(cluster):
    name = f"test-{secrets.token_hex(4)}"
    await cluster.create_namespace(name)
    yield name
    await cluster.delete("Namespace", name)
