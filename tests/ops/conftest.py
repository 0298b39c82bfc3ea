from contextlib import AsyncExitStack

import pytest

from tests.ops.containers import Machine
from tests.ops.receiver import Receiver


@pytest.fixture
async def receiver(sandbox):
    async with Receiver.start(sandbox) as started:
        yield started


@pytest.fixture
async def machine(postgres, tmp_path):
    async with AsyncExitStack() as stack:
        yield Machine(tmp_path, stack, postgres)
