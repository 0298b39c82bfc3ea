"""An approval doesn't outlive the policy that it was given under."""

import signal
from contextlib import AsyncExitStack

import pytest

from gateway.policy import watch
from tests.execution.support import Rig, error_of, namespace_object, set_value, statuses
from tests.harness.cluster import configmap, deployment
from tests.harness.gateway import policy_with
from tests.harness.processes import halt
from tests.harness.rules import house_rule, policy_loaded
from tests.harness.steps import apply

EVERY_CHANGE = {"clusters": ["*"], "namespaces": ["*"], "levels": ["LOW", "MEDIUM", "HIGH"], "approvers": ["approvers"]}


class Rules:
    """Edits the policy of a running gateway, until the stack is closed."""

    def __init__(self, gateway, stack):
        self._gateway, self._stack = gateway, stack

    async def add(self, effect, condition='change.target.kind == "ConfigMap"'):
        await self._stack.enter_async_context(house_rule(self._gateway, effect, condition))

    async def set(self, **settings):
        file = self._gateway.settings.policies / "config/data.yaml"
        self._stack.push_async_callback(policy_loaded, self._gateway)
        self._stack.callback(file.write_text, file.read_text())
        policy_with(self._gateway.settings.policies, **settings)
        await policy_loaded(self._gateway)


@pytest.fixture
async def rules(rig, monkeypatch):
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.05)
    async with AsyncExitStack() as stack:
        yield Rules(rig.gateway, stack)


@pytest.mark.parametrize(
    ("tighten", "reason"),
    [
        (lambda rules: rules.add("deny"), "The house rule objects"),
        (lambda rules: rules.add("raise"), "above the level that was approved"),
        (lambda rules: rules.set(approval=[EVERY_CHANGE | {"count": 2}]), "1 more approval"),
    ],
    ids=["deny", "raise", "count"],
)
async def test_a_plan_approved_under_an_older_policy_is_judged_again(rig, maps, rules, tighten, reason):
    plan = await rig.approved(set_value(maps[0]))
    token = await rig.agent.token(plan)
    await tighten(rules)

    result = await rig.agent.call("apply_plan", planId=plan["planId"], approvalToken=token)

    code, message = error_of(result)
    assert (result["status"], code, rig.written()) == ("FAILED", "POLICY_DENIED", [])
    assert reason in message


async def test_a_rule_added_in_mid_step_holds_for_the_next_batch(rig, rules):
    maps = await rig.cluster.apply([configmap(name, rig.namespace, value="old") for name in "abcdefghijklmnopqr"])
    plan = await rig.approved(apply(*(each | {"data": {"value": "new"}} for each in maps)))
    held = rig.at_write("hold_after", "a")
    applying = await rig.applying(plan)
    await held.reached()
    await rules.add("deny")
    held.release()

    result = await applying

    assert (result["status"], error_of(result)[0]) == ("PARTIAL_APPLIED", "POLICY_DENIED")
    assert await rig.values(maps) == [*["new"] * 16, "old", "old"]


async def test_a_dependent_change_with_a_new_finding_stops_the_plan(rig, rules):
    # Only the rehearsal shows the default, since the manifest doesn't have the field.
    await rules.add("warn", "change.after.spec.revisionHistoryLimit == 10")
    space = namespace_object()
    web = deployment("web", space["metadata"]["name"], 0)

    result = await rig.agent.apply(await rig.approved(apply(space), apply(web)))

    assert statuses(result) == ["PARTIAL_APPLIED", "APPLIED", "FAILED"]
    assert "The approver did not see this" in error_of(result)[1]
    assert await rig.get(web) is None
    await rig.remove(space, wait=False)


async def test_no_step_begins_once_opa_has_stopped_answering(start_gateway, proxy, cluster, namespace, maps):
    gateway = await start_gateway(kubeconfig=proxy.kubeconfig)
    rig = Rig(gateway, await gateway.agent(), await gateway.person(), proxy, cluster, namespace)
    plan = await rig.approved(*map(set_value, maps))
    held = rig.at_write("hold_after", "a")
    applying = await rig.applying(plan)
    await held.reached()

    halt(gateway.services.policy.pid, signal.SIGSTOP)
    held.release()

    result = await applying
    assert statuses(result) == ["PARTIAL_APPLIED", "APPLIED", "FAILED", "SKIPPED"]
    assert (error_of(result)[0], rig.written()) == ("POLICY_UNAVAILABLE", ["a"])
