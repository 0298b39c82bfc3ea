"""An approval is spent by the first write, and not by an outage before it."""

import asyncio
import re
import signal
import time

import pytest

from tests.execution.support import Rig, error_of, set_value, statuses
from tests.harness.cluster import eventually
from tests.harness.processes import halt
from tests.harness.steps import delete

OUTAGES = {"cut": ("cut_before", {}), "503": ("answer", {"status": 503})}


def outage(rig, kind="cut", **conditions):
    effect, answer = OUTAGES[kind]
    return getattr(rig.proxy, effect)(None, f"/{rig.namespace}/", times=None, **answer, **conditions)


def with_token(approved):
    return {"planId": approved["planId"], "approvalToken": approved["approvalToken"]}


async def is_as_it_was(rig, approved):
    """But for a step's error, which says why it did not run."""
    now = await rig.agent.status(approved)
    assert now | {"steps": [step | {"error": None} for step in now["steps"]]} == approved


@pytest.mark.parametrize(
    ("kind", "conditions"),
    [("503", {}), ("cut", {"dry_run": True})],
    ids=["503", "dry-runs cut"],
)
async def test_a_plan_that_met_no_cluster_is_approved_as_before_and_runs_later(rig, maps, kind, conditions):
    approved = await rig.agent.status(await rig.approved(set_value(maps[0]), delete(maps[1])))
    down = outage(rig, kind, **conditions)

    for _ in range(2):
        error = await rig.agent.refused("apply_plan", **with_token(approved))
        assert (error.code, rig.written()) == ("CLUSTER_UNREACHABLE", [])
        await is_as_it_was(rig, approved)
    down.release()

    result = await rig.agent.call("apply_plan", **with_token(approved))
    assert (statuses(result), [step["error"] for step in result["steps"]]) == (["APPLIED"] * 3, [None] * 2)
    assert rig.written() == ["a", "b"]
    assert len(await rig.gateway.audit(plan_id=approved["planId"], event="plan_ended")) == 1
    assert (await rig.agent.refused("apply_plan", **with_token(approved))).code == "TOKEN_INVALID"


async def test_an_outage_gives_the_token_no_more_time_and_the_retry_is_checked_anew(rig, maps):
    approved = await rig.agent.status(await rig.approved(set_value(maps[0])))
    second = int(time.time())
    await eventually(lambda: int(time.time()) > second)
    down = outage(rig)
    await rig.agent.refused("apply_plan", **with_token(approved))
    down.release()
    assert (await rig.agent.status(approved))["expiresAt"] == approved["expiresAt"]
    await rig.edit(maps[0], {"data": {"value": "theirs"}})

    result = await rig.agent.call("apply_plan", **with_token(approved))

    assert (result["status"], error_of(result)[0]) == ("FAILED", "DRIFTED")
    assert (await rig.agent.refused("apply_plan", **with_token(approved))).code == "TOKEN_INVALID"


async def test_a_step_that_was_left_out_stays_out_after_an_outage(rig, maps):
    plan = await rig.agent.propose(*map(set_value, maps))
    await rig.approver.approve(plan, [1, 3])
    approved, down = await rig.agent.status(plan), outage(rig)
    await rig.agent.refused("apply_plan", **with_token(approved))
    down.release()

    result = await rig.agent.call("apply_plan", **with_token(approved))

    assert (statuses(result), rig.written()) == (["APPLIED", "APPLIED", "SKIPPED", "APPLIED"], ["a", "c"])


async def test_a_run_from_the_page_that_met_no_cluster_can_be_started_again(rig, maps):
    plan = await rig.approved(set_value(maps[0]))
    down = outage(rig)

    await rig.approver.post(plan, "run")

    assert (await rig.agent.ended(plan))["status"] == "APPROVED"
    down.release()
    assert down.hits
    assert (await rig.approver.post(plan, "run")).status_code == 303
    assert (await rig.agent.ended(plan))["status"] == "APPLIED"


async def test_a_plan_that_is_canceled_in_an_outage_does_not_come_back(rig, maps):
    plan = await rig.approved(set_value(maps[0]))
    held = rig.at_writes("hold_before", dry_run=True)
    await rig.approver.post(plan, "run")
    await held.reached()
    canceling, down = await rig.canceling(plan), outage(rig)

    held.release(cut=True)

    assert (await canceling)["status"] == (await rig.agent.ended(plan))["status"] in ("CANCELED", "FAILED")
    down.release()


async def test_an_outage_after_the_first_write_spends_the_approval(rig, maps):
    approved = await rig.agent.status(await rig.approved(*map(set_value, maps)))
    down = outage(rig, when=lambda seen: rig.written() and not seen.path.endswith("/a"))

    result = await rig.agent.call("apply_plan", **with_token(approved))

    down.release()
    assert statuses(result) == ["PARTIAL_APPLIED", "APPLIED", "FAILED", "SKIPPED"]
    assert error_of(result)[0] == "CLUSTER_UNREACHABLE"
    assert (await rig.agent.refused("apply_plan", **with_token(approved))).code == "TOKEN_INVALID"


@pytest.mark.parametrize(
    ("effect", "answer", "ends"),
    [
        ("cut_before", {}, "PARTIAL_APPLIED"),
        ("answer", {"status": 503}, "PARTIAL_APPLIED"),
        ("answer", {"status": 403}, "FAILED"),
    ],
)
async def test_a_first_write_that_was_sent_spends_the_approval_whatever_came_of_it(rig, maps, effect, answer, ends):
    approved = await rig.agent.status(await rig.approved(set_value(maps[0])))
    rig.at_write(effect, "a", **answer)

    assert (await rig.agent.call("apply_plan", **with_token(approved)))["status"] == ends
    assert (await rig.agent.refused("apply_plan", **with_token(approved))).code == "TOKEN_INVALID"
    assert rig.written() == ["a"]


async def test_a_plan_that_met_no_opa_runs_once_opa_is_back(start_gateway, proxy, cluster, namespace, maps):
    gateway = await start_gateway(kubeconfig=proxy.kubeconfig)
    rig = Rig(gateway, await gateway.agent(), await gateway.person(), proxy, cluster, namespace)
    approved = await rig.agent.status(await rig.approved(set_value(maps[0])))
    held = rig.at_request("hold_before", "a", dry_run=True)
    applying = asyncio.create_task(rig.agent.refused("apply_plan", **with_token(approved)))
    await held.reached()

    halt(gateway.services.policy.pid, signal.SIGSTOP)
    held.release()

    error = await applying
    assert (error.code, rig.written()) == ("POLICY_UNAVAILABLE", [])

    async def is_ready():
        return (await rig.approver.http.get("/readyz")).is_success

    await eventually(is_ready)
    await is_as_it_was(rig, approved)
    assert (await rig.agent.call("apply_plan", **with_token(approved)))["status"] == "APPLIED"


async def test_a_direct_write_that_met_no_cluster_leaves_nothing_to_run(start_gateway, proxy, cluster, namespace, maps):
    gateway = await start_gateway(kubeconfig=proxy.kubeconfig, policy={"force_approval": False})
    rig = Rig(gateway, await gateway.agent(), await gateway.person(), proxy, cluster, namespace)
    await rig.agent.call("patch_k8s", **set_value(maps[0])["args"], dryRun=True)
    rehearsals = [seen for seen in proxy.seen("PATCH", f"/{namespace}/") if seen.dry_run]
    down = outage(rig, dry_run=True, skip=len(rehearsals))

    error = await rig.agent.refused("patch_k8s", **set_value(maps[0])["args"])

    down.release()
    assert (error.code, rig.written()) == ("CLUSTER_UNREACHABLE", [])
    listed = [(await rig.approver.http.get("/plans", params={"status": each})).text for each in ("APPROVED", "FAILED")]
    assert [len(re.findall(r'class="title" href="/plans/\w+"', page)) for page in listed] == [0, 1]
