"""Real clients, on every revision of the protocol that each speaks."""

import sqlite3
from contextlib import closing, contextmanager

import pytest
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS

from gateway.store.folder import DATABASE_FILE
from tests.clients.clients import mcp_remote, python_sdk, typescript_sdk_1, typescript_sdk_2
from tests.harness.cluster import configmap
from tests.harness.gateway import gateway_here
from tests.harness.steps import apply

SPOKEN = {
    python_sdk: KNOWN_PROTOCOL_VERSIONS,
    typescript_sdk_1: HANDSHAKE_PROTOCOL_VERSIONS,
    typescript_sdk_2: KNOWN_PROTOCOL_VERSIONS,
    mcp_remote: KNOWN_PROTOCOL_VERSIONS,
}
EVERY = [(client, revision) for client, revisions in SPOKEN.items() for revision in revisions]
OLD, NEW = HANDSHAKE_PROTOCOL_VERSIONS[-1], KNOWN_PROTOCOL_VERSIONS[-1]
USUAL = [(python_sdk, OLD), (python_sdk, NEW), (typescript_sdk_1, OLD), (typescript_sdk_2, NEW), (mcp_remote, OLD)]


def said(error):
    return "\n".join([str(error), *map(said, getattr(error, "exceptions", ()))])


@pytest.mark.parametrize(("client", "revision"), EVERY)
async def test_a_plan_is_carried_through(gateway, approver, cluster, namespace, client, revision):
    wanted = configmap("greeting", namespace, text="héllo\n世界 🚀")

    async with client(gateway.url, (await gateway.key())[1], revision) as agent:
        assert agent.revision == revision
        assert {"create_plan", "list_k8s"} <= await agent.tool_names()
        assert (await agent.refused("apply_k8s", **apply(wanted)["args"])).code == "APPROVAL_REQUIRED"
        await agent.carry_out(approver, apply(wanted))
        read = await agent.call("get_k8s", apiGroup="", resource="cm", name="greeting", namespace=namespace)

    assert read["data"] == (await cluster.get("ConfigMap", "greeting", namespace))["data"] == wanted["data"]


@pytest.mark.parametrize(("client", "revision"), USUAL)
async def test_a_wrong_key_says_how_to_get_one(gateway, client, revision):
    with pytest.raises(Exception) as refused:
        async with client(gateway.url, "pg_wrong", revision):
            pass

    # That client's first probe keeps only the status.
    words = "requires authorization (HTTP 401)" if client is typescript_sdk_2 else "plangate key create"
    assert words in said(refused.value), said(refused.value)


@pytest.fixture(scope="module")
async def limited(sandbox, tmp_path_factory):
    async with gateway_here(tmp_path_factory.mktemp("limited"), sandbox.kubeconfig, rate_limit=20) as started:
        yield started


@contextmanager
def without_keys(gateway):
    with closing(sqlite3.connect(gateway.settings.state / DATABASE_FILE, timeout=60)) as database:
        database.execute("ALTER TABLE keys RENAME TO keys_away")
        try:
            yield
        finally:
            database.execute("ALTER TABLE keys_away RENAME TO keys")


@pytest.mark.parametrize(("client", "revision"), USUAL)
async def test_http_refusals_reach_the_caller_and_the_connection_outlives_them(limited, client, revision):
    name, key = await limited.key()
    async with client(limited.url, key, revision) as agent:
        if client is not mcp_remote:  # Its own limit on a line of input is no higher.
            with pytest.raises(Exception, match=r"TOO_LARGE: .*10 MB"):
                await agent.call("create_plan", description="x" * 10 * 2**20)

        with without_keys(limited), pytest.raises(Exception, match=r"UNAVAILABLE: .*database"):
            await agent.call("list_clusters")

        assert "sandbox" in await agent.text("list_clusters")
        with pytest.raises(Exception, match=r"RATE_LIMITED: .* 20 calls a minute\. Try again in \d+ s"):
            for _ in range(41):
                await agent.call("list_clusters")

        await limited.revoke(name)
        with pytest.raises(Exception, match="plangate key create"):
            await agent.call("list_clusters")
