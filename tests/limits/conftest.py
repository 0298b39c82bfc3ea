import resource

import pytest

from tests.harness.gateway import gateway_process
from tests.harness.users import connected

MEMORY_BYTES = 2**30
CPU_SECONDS = 90


@pytest.fixture(scope="session")
async def capped(sandbox, tmp_path_factory):
    """`plangate serve`, which dies or fails if the tests together take more memory or processor time than this."""
    async with gateway_process(tmp_path_factory.mktemp("capped"), sandbox.kubeconfig) as started:
        if hasattr(resource, "prlimit"):  # Only Linux has it.
            resource.prlimit(started.process.pid, resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
            resource.prlimit(started.process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        yield started
        assert "Traceback" not in started.log.read_text()


@pytest.fixture
async def agent(capped):
    async with connected(capped.url, *await capped.key()) as client:
        yield client
