"""The harness's proxy does what other tests rely on."""

import asyncio

import orjson
import pytest

from gateway.kube.errors import ClusterUnanswered
from tests.harness.cluster import configmap
from tests.harness.kubeconfigs import opened
from tests.harness.proxy import FaultProxy


@pytest.mark.parametrize(
    ("effect", "cut", "exists_while_held", "exists_in_the_end"),
    [("hold_before", False, False, True), ("hold_before", True, False, False), ("hold_after", True, True, True)],
)
async def test_a_held_write_lands_only_when_forwarded(
    sandbox, cluster, namespace, tmp_path, effect, cut, exists_while_held, exists_in_the_end
):
    async with FaultProxy.start(sandbox, tmp_path) as proxy, opened(proxy.kubeconfig) as ours:

        def create(name, **params):
            path, body = f"/api/v1/namespaces/{namespace}/configmaps", orjson.dumps(configmap(name, namespace))
            return ours.connection.request("POST", path, identity=None, body=body, params=params)

        fault = getattr(proxy, effect)("POST", "/configmaps", dry_run=False, skip=1)
        await create("held", dryRun="All")
        await create("skipped")
        held = asyncio.create_task(create("held"))
        await fault.reached()
        assert bool(await cluster.get("ConfigMap", "held", namespace)) == exists_while_held

        fault.release(cut=cut)
        [outcome] = await asyncio.gather(held, return_exceptions=True)

        assert isinstance(outcome, ClusterUnanswered) == cut
        assert bool(await cluster.get("ConfigMap", "held", namespace)) == exists_in_the_end
        assert len(proxy.writes) == 2
        assert (await ours.discovery.resource("apps", "deploy", identity=None)).kind == "Deployment"
