from contextlib import AsyncExitStack

import pytest

from tests.harness.postgres import Postgres
from tests.harness.proxy import FaultProxy
from tests.ops.containers import Machine
from tests.ops.receiver import Receiver


@pytest.fixture(scope="package")
async def postgres():
    async with Postgres.start() as started:
        yield started


@pytest.fixture
async def receiver(sandbox):
    async with Receiver.start(sandbox) as started:
        yield started


@pytest.fixture
async def proxy(sandbox, tmp_path):
    async with FaultProxy.start(sandbox, tmp_path) as started:
        yield started


@pytest.fixture
async def machine(postgres, tmp_path):
    async with AsyncExitStack() as stack:
        yield Machine(tmp_path, stack, postgres)
