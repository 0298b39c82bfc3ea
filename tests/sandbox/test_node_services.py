"""Logs, metrics and the pod network, all through the real API server."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.harness.cluster import ClusterError, eventually, node, pod, service

IGNORE = {"sandbox.plangate.dev/ignore": "true"}


@pytest.fixture
async def read_log(cluster, namespace):
    await cluster.apply(pod("app", namespace))
    await cluster.rolled_out("Pod", "app", namespace)
    return lambda **params: cluster.request("GET", f"/api/v1/namespaces/{namespace}/pods/app/log", params=params)


async def test_a_chosen_log_comes_back_byte_for_byte(sandbox, namespace, read_log):
    content = b'{"json": true}\r\n\xff\xfe\n' + b"x" * 3_000_000 + b"\nno newline"
    sandbox.set_log(namespace, "app", content)

    assert await read_log() == content
    assert await read_log(tailLines=1) == b"no newline"
    assert await read_log(tailLines=0) == b""
    assert await read_log(limitBytes=5) == b'{"jso'
    assert (await read_log(tailLines=1, timestamps="true")).endswith(b".000000000Z no newline")


async def test_since_seconds_counts_a_line_a_second(sandbox, namespace, read_log):
    sandbox.set_log(namespace, "app", b"line\n" * 1000)

    assert 400 < (await read_log(sinceSeconds=500)).count(b"\n") <= 501


async def test_a_healthy_pod_has_a_log_and_no_previous_one(read_log):
    assert (await read_log()).count(b"\n") == 200
    with pytest.raises(ClusterError, match=r"400.*previous terminated container"):
        await read_log(previous="true")


async def test_metrics_follow_running_pods_and_selectors(cluster, namespace):
    usage = {"sandbox.plangate.dev/usage": "1500m 2Gi"}
    await cluster.apply([pod("a", namespace, annotations=usage), pod("b", namespace, labels={"tier": "back"})])
    await cluster.apply(pod("unpulled", namespace, "app:missing"))
    for name in "ab":
        await cluster.rolled_out("Pod", name, namespace)

    expected = {
        "": "ab",
        "app=a": "a",
        "app!=a": "b",
        "tier": "b",
        "!tier": "a",
        "app in (a, b),tier notin (back)": "a",
    }
    for selector, names in expected.items():
        found = await cluster.list("PodMetrics", namespace, selector)
        assert [item["metadata"]["name"] for item in found] == list(names), selector
    assert (await cluster.get("PodMetrics", "a", namespace))["containers"][0]["usage"] == {
        "cpu": "1500m",
        "memory": "2Gi",
    }
    assert await cluster.get("PodMetrics", "unpulled", namespace) is None
    assert "node-3" in await cluster.kubectl("top", "nodes")
    with pytest.raises(ClusterError, match="unable to parse"):
        await cluster.list("PodMetrics", namespace, "a b")


async def test_the_api_server_dials_no_address_but_the_usual_loopback(cluster, namespace):
    connections = []
    async with await asyncio.start_server(lambda _, writer: connections.append(writer.close()), "127.0.0.2") as server:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.2"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.sockets[0].getsockname()[1]}},
        }
        elsewhere = node(namespace)
        elsewhere["metadata"]["annotations"] = IGNORE
        await cluster.apply([elsewhere, pod("app", namespace, nodeName=namespace)])
        await cluster.patch("Node", namespace, None, {"status": status}, subresource="status")

        with pytest.raises(ClusterError, match="No route in the sandbox"):
            await cluster.request("GET", f"/api/v1/namespaces/{namespace}/pods/app/log")

    assert connections == []
    await cluster.delete("Node", namespace)


async def test_the_service_proxy_reaches_a_local_server_through_a_pod(cluster, namespace):
    async def echo(request):
        return web.Response(text=request.path)

    async with RawTestServer(echo) as server:
        annotations = {"sandbox.plangate.dev/local-port": str(server.port)}
        await cluster.apply([pod("web", namespace, annotations=annotations), service("web", namespace)])
        path = f"/api/v1/namespaces/{namespace}/services/web:80/proxy/hello"

        assert await eventually(lambda: cluster.request("GET", path)) == b"/hello"
