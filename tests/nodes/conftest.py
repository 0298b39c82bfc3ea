"""Here `sandbox`, and so every fixture built on it, is a cluster with a real kubelet. `make test-nodes` starts it.

All workers share its one untainted node. A test that drains, taints or stops a node takes `own_node`.
"""

import secrets

import pytest

from tests.harness.cluster import node
from tests.nodes.rig.cluster import joined
from tests.nodes.rig.node import RealNode


@pytest.fixture(scope="session")
async def sandbox():
    async with joined() as real:
        yield real


@pytest.fixture
async def own_node(sandbox):
    """A second real node, which takes only pods made with `**on_node(own_node.name)`."""
    name = f"node-{secrets.token_hex(4)}"
    async with RealNode.start(sandbox, name, node(name)["spec"]["taints"]) as started:
        yield started
