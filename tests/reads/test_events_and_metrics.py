import pytest

from tests.harness.cluster import IMAGE, pod
from tests.reads.support import IGNORED, all_of, column, event, pages, records

NEW_STYLE = {"reportingComponent": "test", "reportingInstance": "test", "action": "Test", "reason": "Test"}


async def test_the_newest_events_come_first_whichever_time_field_they_use(agent, cluster, namespace):
    series = {"count": 7, "lastObservedTime": "2020-01-05T00:00:00.000000Z"}
    await cluster.apply(
        [
            event("a", namespace, message="oldest", firstTimestamp="2020-01-01T00:00:00Z"),
            event("b", namespace, message="third", lastTimestamp="2020-01-03T00:00:00Z", type="Warning"),
            event("c", namespace, message="second", eventTime="2020-01-03T00:00:00.500000Z", **NEW_STYLE),
            event("d", namespace, message="first", eventTime="2020-01-02T00:00:00.000000Z", series=series, **NEW_STYLE),
        ]
    )

    result = await agent.call("list_events", namespace=namespace, limit=3)

    assert column(result, "Message") == ["first", "second", "third"]
    assert records(result)[0].items() >= {"Last Seen": "2020-01-05T00:00:00Z", "Object": "Pod/web", "Count": 7}.items()


async def test_events_are_filtered_before_the_limit_and_new_ones_shift_no_page(agent, cluster, namespace):
    for number in range(60):
        about, kind = ("a=b,c", "Warning") if number < 2 else ("web", "Normal")
        content = {"message": str(number), "type": kind, "lastTimestamp": "2020-01-01T00:00:00Z"}
        await cluster.apply(event(f"e{number}", namespace, about, **content))

    first = await agent.call("list_events", namespace=namespace)
    await cluster.apply(event("late", namespace))
    second = await agent.call("list_events", namespace=namespace, **{"continue": first["continue"]})

    assert len(first["rows"]) == 50
    assert all_of([first, second], "Message") == [str(number) for number in reversed(range(60))]
    for narrowing in ({"type": "warning"}, {"name": "a=b,c"}):
        assert column(await agent.call("list_events", namespace=namespace, limit=2, **narrowing), "Message") == [
            "1",
            "0",
        ]


@pytest.fixture(scope="module")
async def measured(cluster, home):
    two = [{"name": name, "image": IMAGE} for name in ("app", "proxy")]
    usage = {"small": "1500000n 1536Ki", "large": "1500m 1G", "pair": "100m 2Gi"}
    await cluster.apply(pod("waiting", home, annotations=IGNORED))
    for name, amounts in usage.items():
        containers = two if name == "pair" else two[:1]
        await cluster.apply(pod(name, home, annotations={"sandbox.plangate.dev/usage": amounts}, containers=containers))
    for name in usage:
        await cluster.rolled_out("Pod", name, home)
    return home


async def test_pod_metrics_are_exact_sums(agent, measured):
    result = await agent.call("get_pod_metrics", namespace=measured)
    pair = await agent.call("get_pod_metrics", namespace=measured, name="pair")

    assert result["columns"] == ["name", "cpuCores", "memoryMiB"]
    assert result["rows"] == [["large", 1.5, 10**9 / 2**20], ["pair", 0.2, 4096], ["small", 0.0015, 1.5]]
    assert pair["containers"] == {name: {"cpuCores": 0.1, "memoryMiB": 2048} for name in ("app", "proxy")}
    assert measured in column(await agent.call("get_pod_metrics", name="pair"), "namespace")


@pytest.mark.parametrize(("by", "order"), [("cpu", "large pair small"), ("memory", "pair large small")])
async def test_pod_metrics_page_from_the_largest(agent, measured, by, order):
    found = await pages(agent, "get_pod_metrics", namespace=measured, sortBy=by, limit=1)

    assert all_of(found, "name") == order.split()


async def test_node_metrics_agree_with_kubectl_top(agent, cluster):
    (node,) = records(await agent.call("get_node_metrics", name="node-1"))

    _, cpu, _, memory, _ = (await cluster.kubectl("top", "node", "node-1", "--no-headers")).split()
    assert node["cpuCores"] * 1000 == pytest.approx(int(cpu.removesuffix("m")), abs=1)
    assert int(node["memoryMiB"]) == int(memory.removesuffix("Mi"))
    assert node in records(await agent.call("get_node_metrics"))


@pytest.mark.parametrize(("name", "advice"), [("smal", "Nearest names: small"), ("waiting", "it is not running")])
async def test_a_pod_without_metrics_is_told_from_a_wrong_name(agent, measured, name, advice):
    error = await agent.refused("get_pod_metrics", namespace=measured, name=name)

    assert (error.code, advice in error.message) == ("NOT_FOUND", True)


@pytest.mark.parametrize(("status", "body"), [(404, "404 page not found"), (503, "service unavailable")])
@pytest.mark.parametrize("tool", ["get_node_metrics", "get_pod_metrics"])
@pytest.mark.parametrize("named", [False, True])
async def test_without_metrics_server_both_tools_say_so(proxied, measured, status, body, tool, named):
    one = {"name": "node-1"} if tool == "get_node_metrics" else {"namespace": measured, "name": "small"}
    fault = proxied.proxy.answer("GET", "/metrics.k8s.io/", status=status, body=body, times=None)
    try:
        error = await proxied.agent.refused(tool, **(one if named else {}))
    finally:
        fault.release()

    assert (error.code, "metrics.k8s.io is unavailable" in error.message) == ("METRICS_UNAVAILABLE", True)
