"""SIGKILL with batches in flight: the record is true, nothing is sent twice, and an undo restores."""

import asyncio
import secrets
from functools import partial

from tests.execution.support import BATCH, Rig, name_of, numbered, statuses
from tests.harness.cluster import eventually
from tests.harness.steps import apply
from tests.writes.support import sweep

# What a ConfigMap holds before its change and after it; None if it is absent.
ACTIONS = {"create": (None, "new"), "update": ("old", "new"), "delete": ("old", None)}
# Where a write is when the gateway dies; then what the record must say, and whether the cluster has it.
FATES = {
    "answered": ("APPLIED", True),
    "arrived": ("UNKNOWN", True),
    "lost": ("UNKNOWN", False),
    "arrives after the death": ("UNKNOWN", True),
    "in a later batch": ("SKIPPED", False),
}
FATE_BY_INDEX = list(FATES)[:4] * (BATCH // 4) + ["in a later batch"] * 2


async def test_sigkill_with_several_writes_in_flight_on_sqlite_and_on_postgresql(
    start_gateway, proxy, cluster, postgres, tmp_path
):
    """Both at once, so that they share the wait for the lease."""
    (tmp_path / "key").write_text(secrets.token_urlsafe(32))
    on_postgresql = {"database_url": await postgres.fresh_database(), "secret_key_file": tmp_path / "key"}

    async def on(database, settings):
        namespace = f"{database}-{secrets.token_hex(4)}"
        await cluster.create_namespace(namespace)
        gateway = await start_gateway(process=True, kubeconfig=proxy.kubeconfig, **settings)
        rig = Rig(gateway, await gateway.agent(), await gateway.person(), proxy, cluster, namespace)
        successor = partial(start_gateway, kubeconfig=proxy.kubeconfig, state=gateway.settings.state, **settings)
        await dies_and_recovers(rig, successor)
        await cluster.delete("Namespace", namespace)

    async with asyncio.TaskGroup() as group:
        group.create_task(on("sqlite", {}))
        group.create_task(on("postgresql", on_postgresql))


async def dies_and_recovers(rig, start_successor):
    maps = {action: numbered(rig.namespace, len(FATE_BY_INDEX), "new", action) for action in ACTIONS}
    fates = {name_of(obj): fate for each in maps.values() for obj, fate in zip(each, FATE_BY_INDEX, strict=True)}
    await rig.cluster.apply([obj | {"data": {"value": "old"}} for obj in maps["update"] + maps["delete"]])
    plans = {
        "create": await rig.approved(apply(*maps["create"])),
        "update": await rig.approved(apply(*maps["update"])),
        "delete": await rig.approved(sweep(rig.namespace, labelSelector="set=delete")),
    }
    tokens = {action: await rig.agent.token(plan) for action, plan in plans.items()}

    await kill_in_mid_batch(rig, plans.values(), fates)
    rig.gateway = await start_successor()
    rig.approver = await rig.gateway.person()
    rig.agent = await rig.gateway.connect(rig.agent.name, rig.agent.key)

    for action, plan in plans.items():
        assert statuses(await rig.agent.ended(plan)) == ["PARTIAL_APPLIED", "UNKNOWN"]
        assert list((await rig.record(plan)).values()) == [FATES[fate][0] for fate in FATE_BY_INDEX]
        assert await rig.values(maps[action]) == [ACTIONS[action][FATES[fate][1]] for fate in FATE_BY_INDEX]
        again = await rig.agent.refused("apply_plan", planId=plan["planId"], approvalToken=tokens[action])
        assert again.code == "TOKEN_INVALID"
        assert len(await rig.gateway.audit(plan_id=plan["planId"], event="plan_ended")) == 1
    assert sorted(rig.written()) == sorted(name for name, fate in fates.items() if fate != "in a later batch")

    for action, plan in plans.items():
        await rig.undo(plan)
        assert await rig.values(maps[action]) == [ACTIONS[action][0]] * len(FATE_BY_INDEX)


async def kill_in_mid_batch(rig, plans, fates):
    def hold(effect, fate):
        return rig.at_writes(effect, [name for name in fates if fates[name] == fate])

    arrived, lost = hold("hold_after", "arrived"), hold("hold_before", "lost")
    late = hold("hold_before", "arrives after the death")
    each_fate = list(fates.values()).count("answered")

    async def all_are_in_place():
        recorded = [status for plan in plans for status in await rig.outcomes(plan)].count("APPLIED")
        assert [recorded, *(len(fault.hits) for fault in (arrived, lost, late))] == [each_fate] * 4
        return True

    for plan in plans:
        assert (await rig.approver.post(plan, "run")).status_code == 303
    await eventually(all_are_in_place)
    rig.gateway.process.kill()
    await rig.gateway.process.wait()
    arrived.release(cut=True)
    lost.release(cut=True)
    late.release()
    await eventually(lambda: all(seen.status for seen in late.hits))
