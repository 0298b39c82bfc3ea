"""Large work waits for memory or is refused, small work doesn't, and nothing that is refused is lost.

The budget is scaled down, so that 200 KB is large.
"""

import asyncio
import weakref
from contextvars import copy_context

import pytest

from gateway import memory
from gateway.flow.plans import size
from gateway.model.formats.json_limits import Size
from gateway.policy import batches
from gateway.server import endpoint, pace
from tests.harness.cluster import configmap, deployment, eventually
from tests.harness.gateway import gateway_here
from tests.harness.proxy import lasting_proxy
from tests.harness.steps import apply, delete, patch, step
from tests.limits.wire import call, post

KB = 2**10


def large(name, namespace, letter="x"):
    return configmap(name, namespace, text=letter * 200 * KB)


proxy = lasting_proxy("module")


@pytest.fixture(scope="module")
async def gateway(proxy, tmp_path_factory):
    async with gateway_here(tmp_path_factory.mktemp("tight"), proxy.kubeconfig) as started:
        yield started


@pytest.fixture(scope="module")
async def approver(gateway):
    return await gateway.person()


@pytest.fixture
async def agent(gateway):
    return await gateway.agent()


@pytest.fixture(autouse=True)
async def budget(gateway, monkeypatch):
    budget = gateway.services.budget
    rooms = budget.small, budget.common, budget.turn, budget.small_runs, budget.runs
    monkeypatch.setattr(budget.small, "largest", 700 * KB)
    monkeypatch.setattr(budget.small_runs, "largest", 500 * KB)
    monkeypatch.setattr(budget.common, "size", 0)
    monkeypatch.setattr(budget.runs, "size", 0)
    yield budget
    await until(lambda: not any(room.used for room in rooms))


async def until(condition):
    async def check():
        return condition()

    await eventually(check, timeout=20)


@pytest.fixture
async def hog(gateway, cluster, namespace, proxy):
    """Starts a large proposal that hangs in its rehearsal. Returns what lets it finish."""
    await cluster.apply(hogged := large("hog", namespace))
    other, started = await gateway.agent(), []

    async def finish():
        while started:
            fault, proposal = started.pop()
            fault.release()
            assert (await proposal)["status"] == "PENDING"

    async def start():
        fault = proxy.hold_before("DELETE", f"{namespace}/configmaps/hog")
        started.append((fault, asyncio.create_task(other.propose(delete(hogged)))))
        await fault.reached()
        return finish

    yield start
    await finish()


def read(name, namespace):
    return {"apiGroup": "", "resource": "configmaps", "namespace": namespace, "name": name}


async def test_a_large_read_waits_its_turn_while_a_small_plan_is_carried_out(agent, approver, namespace, hog, budget):
    finish = await hog()
    waiting = asyncio.create_task(agent.call("get_k8s", **read("hog", namespace)))
    await until(lambda: budget.waiting)

    await agent.carry_out(approver, apply(configmap("small", namespace, a="b")))

    assert not waiting.done()
    await finish()
    assert await waiting


async def test_what_is_refused_as_busy_works_later_with_the_same_token(
    gateway, agent, approver, cluster, namespace, hog, budget, monkeypatch
):
    plan = await agent.propose(delete(await cluster.apply(large("old", namespace))))
    await approver.approve(plan)
    applying = {"planId": plan["planId"], "approvalToken": await agent.token(plan)}
    finish = await hog()
    monkeypatch.setattr(budget, "patience", 0.05)

    errors = [
        await agent.refused("apply_plan", **applying),
        await agent.refused("get_k8s", **read("old", namespace)),
        await agent.refused_steps(delete(large("old", namespace))),
    ]
    page = await approver.http.get(f"/plans/{plan['planId']}")
    upload = await post(gateway, agent.key, call("list_clusters").ljust(200 * KB))

    assert {(error.code, "Try again" in error.message) for error in errors} == {("BUSY", True)}
    assert {(each.status_code, "Retry-After" in each.headers) for each in (page, upload)} == {(503, True)}
    await finish()
    assert (await agent.call("apply_plan", **applying))["status"] == "APPLIED"


async def test_a_run_at_its_gate_holds_up_only_other_large_runs(
    agent, approver, cluster, namespace, budget, monkeypatch
):
    first, second = await cluster.apply([large("first", namespace), large("second", namespace)])
    stuck = deployment("stuck", namespace, nodeSelector={"no": "node"})
    gated, queued = await agent.propose(delete(first), apply(stuck, wait=3600)), await agent.propose(delete(second))
    await approver.approve(gated, run=True)
    await eventually(lambda: cluster.get("Deployment", "stuck", namespace))

    assert "stuck" in await approver.page(gated)
    await agent.carry_out(approver, apply(configmap("small", namespace, a="b")))
    approving = asyncio.create_task(approver.approve(queued, run=True))
    await until(lambda: budget.waiting)
    assert (await agent.status(queued))["status"] == "APPROVED"
    assert await agent.call("get_k8s", **read("second", namespace))

    await agent.call("cancel_plan", planId=gated["planId"])
    await approving
    assert (await agent.ended(queued))["status"] == "APPLIED"


async def test_a_run_that_has_begun_outwaits_a_busy_gateway(
    agent, approver, cluster, namespace, proxy, hog, budget, monkeypatch
):
    old = await cluster.apply(large("old", namespace))
    plan = await agent.propose(apply(configmap("small", namespace, a="b")), patch(old, {"data": {"a": "b"}}))
    writing = proxy.hold_before(None, f"{namespace}/configmaps", dry_run=False, when=lambda seen: seen.method != "GET")
    await approver.approve(plan, run=True)
    await writing.reached()
    finish = await hog()
    monkeypatch.setattr(budget, "patience", 0.1)

    writing.release()
    for condition in (lambda: budget.waiting, lambda: not budget.waiting):
        await until(condition)
    await finish()

    assert (await agent.ended(plan))["status"] == "APPLIED"


async def test_large_appends_that_are_sent_at_once_all_land(agent, namespace, budget, monkeypatch):
    monkeypatch.setattr(budget.common, "size", 16_000 * KB)
    plan = await agent.call("create_plan", description="Several at once")
    steps = (apply(large(f"part-{number}", namespace)) for number in range(5))

    await asyncio.gather(*(agent.call("append_step_to_plan", planId=plan["planId"], **each) for each in steps))

    assert len((await agent.status(plan))["steps"]) == 5


async def test_a_plan_is_limited_in_size_over_all_its_steps(agent, cluster, namespace, monkeypatch):
    monkeypatch.setattr(size, "MAX_SIZE", Size(300 * KB, 10_000))
    first, second = await cluster.apply([large("first", namespace), large("second", namespace)])
    plan = await agent.call("create_plan", description="Step by step")
    await agent.call("append_step_to_plan", planId=plan["planId"], **delete(first))

    errors = [
        await agent.refused_steps(delete(first), delete(second)),
        await agent.refused("append_step_to_plan", planId=plan["planId"], **delete(second)),
    ]

    assert {(error.code, "A plan holds at most" in error.message) for error in errors} == {("TOO_LARGE", True)}


async def test_a_plan_from_before_the_limits_is_run_and_undone(
    agent, approver, cluster, namespace, budget, monkeypatch
):
    plan = await agent.propose(delete(await cluster.apply(large("old", namespace))))
    monkeypatch.setattr(size, "MAX_SIZE", Size(KB, 10))
    monkeypatch.setattr(budget, "ceiling", 100 * KB)
    assert (await agent.refused("get_k8s", **read("old", namespace))).code == "TOO_LARGE"

    await approver.approve(plan)
    await agent.apply(plan)
    await approver.approve(undo := await agent.call("undo_plan", planId=plan["planId"]))

    assert (await agent.apply(undo))["status"] == "APPLIED"
    assert await cluster.get("ConfigMap", "old", namespace)


@pytest.mark.parametrize(
    "text",
    [
        "[" + "{}," * 1_000_001 + "{}]",
        "a: &a [" + "0, " * 1000 + "]\nb: [" + "*a, " * 1000 + "]",
    ],
    ids=["JSON", "aliases"],
)
async def test_a_manifest_of_a_million_values_is_refused_while_it_is_parsed(agent, text, budget, monkeypatch):
    monkeypatch.setattr(budget.common, "size", 2**27)
    error = await agent.refused_steps(step("apply_k8s", yaml=text))

    assert (error.code, "1,000,000 values" in error.message) == ("TOO_LARGE", True)


async def test_an_object_of_more_values_than_the_policy_can_judge_is_refused(agent, namespace, monkeypatch):
    monkeypatch.setattr(batches, "MAX_CHANGE_VALUES", 100)
    error = await agent.refused_steps(apply(configmap("dense", namespace, {f"k{n}": "" for n in range(100)})))

    assert (error.code, "ConfigMap dense" in error.message) == ("TOO_LARGE", True)


async def started(gateway, path, headers):
    """A connection on which the start of a body has been sent."""
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.settings.port)
    writer.write(f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}\r\nContent-Length: 5000\r\n\r\na=".encode())
    return reader, writer


@pytest.mark.parametrize("limit", ["STALL_SECONDS", "BODY_SECONDS"])
async def test_a_body_that_does_not_arrive_is_timed_out_and_hung_up_on(gateway, agent, monkeypatch, limit):
    monkeypatch.setattr(pace, limit, 0.1)
    for path, headers in (
        ("/mcp", f"Authorization: Bearer {agent.key}"),
        ("/login", "Content-Type: application/x-www-form-urlencoded"),
    ):
        reader, writer = await started(gateway, path, headers)
        assert b"send it again" in await asyncio.wait_for(reader.read(), 5)
        writer.close()


async def test_a_key_is_limited_in_its_calls_in_flight(gateway, agent, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_IN_FLIGHT", 1)
    _, writer = await started(gateway, "/mcp", f"Authorization: Bearer {agent.key}")

    async def answered(key, status):
        return (await post(gateway, key, call("list_clusters"))).status_code == status

    await eventually(lambda: answered(agent.key, 429), timeout=5)
    assert await answered((await gateway.key())[1], 200)
    writer.close()
    await eventually(lambda: answered(agent.key, 200))


async def test_an_answer_that_is_not_read_is_abandoned_while_it_holds_memory(monkeypatch):
    monkeypatch.setattr(pace, "STALL_SECONDS", 0.01)
    tried = []

    async def never_drained(message):
        tried.append(message["type"])
        await asyncio.Event().wait()

    paced = pace.Paced(None, never_drained)
    with memory.Share(memory.Budget()):
        await memory.take(1)
        await paced.send({"type": "http.response.start", "headers": []})
        await paced.send({"type": "http.response.body", "body": b"{}"})

    assert tried == ["http.response.start"]


async def test_a_small_call_that_waits_goes_on_once_another_small_one_ends():
    own = memory.Budget()
    own.small.size = own.small.largest
    first, second = memory.Reservation(own), memory.Reservation(own)
    await first.grow(own.small.size, [own.small])
    waiting = asyncio.create_task(second.grow(1, [own.small]))
    await until(lambda: own.waiting)

    first.release()

    await waiting
    assert own.small.used == 1


async def test_a_direct_write_that_finds_no_room_to_run_leaves_no_open_plan(start_gateway, namespace, monkeypatch):
    direct = await start_gateway(policy={"force_approval": False})
    own = direct.services.budget
    monkeypatch.setattr(own, "patience", 0.01)
    own.small_runs.size, own.runs.used = 0, own.runs.size

    error = await (await direct.agent()).refused("apply_k8s", **apply(configmap("small", namespace))["args"])

    assert (error.code, [plan.status for plan in (await direct.store.plans.page()).items]) == ("BUSY", ["CANCELED"])


async def test_a_context_that_outlives_a_request_does_not_keep_its_answer():
    """As that of a pooled connection does."""
    contexts = []

    async def request():
        async with memory.timeout(60):
            contexts.append(copy_context())
            return {"a large answer"}

    answer = weakref.ref(await asyncio.create_task(request()))

    await until(lambda: answer() is None)
