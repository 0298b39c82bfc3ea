import pytest

from tests.harness.cluster import node
from tests.writes.support import unique


@pytest.fixture
def run(agent, approver):
    """Has a proposed plan approved and applied, and checks how it ends."""

    async def run(plan, ends="APPLIED"):
        await approver.approve(plan)
        result = await agent.apply(plan)
        assert result["status"] == ends, result
        return result

    return run


@pytest.fixture
def facts(gateway, agent):
    """The blast radius of the last change of these steps."""

    async def facts(*steps):
        plan = await agent.propose(*steps)
        return (await gateway.store.plans.rehearsals(plan["planId"]))[-1].facts

    return facts


@pytest.fixture
async def leftovers(cluster):
    """Takes the kind and name of a cluster-wide object, to delete it after the test. Returns the name."""
    made = []
    yield lambda kind, name: made.append((kind, name)) or name
    for kind, name in made:
        await cluster.delete(kind, name)


@pytest.fixture
def new_namespace(leftovers):
    """The name of a Namespace that does not exist yet."""
    return leftovers("Namespace", unique("new"))


@pytest.fixture
def group(leftovers):
    """An API group that has no CRD yet."""
    name = f"{unique('g')}.example"
    leftovers("CustomResourceDefinition", f"widgets.{name}")
    return name


@pytest.fixture
async def machine(cluster, leftovers):
    name = leftovers("Node", unique("node"))
    await cluster.apply(node(name))
    return name
