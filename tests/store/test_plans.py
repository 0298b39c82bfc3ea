import asyncio
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.audit import Event, now
from gateway.model.change import Outcome, RecordedFailure, Rehearsal, Status
from gateway.model.decision import Level, PlanStatus
from gateway.model.errors import Code, Failure
from gateway.model.plan import Approval, Terms, digest
from gateway.model.principal import Principal
from gateway.model.target import Place
from gateway.store import schema
from gateway.store.keyring import Keyring
from gateway.store.plan_rows import PlanRows
from gateway.store.plans import Stale
from tests.store.samples import AGENT, BANK, SHOP, call, entries, plan, rehearsal, sql, step, visibility

REVIEWER = Principal("person", "id-reviewer", "reviewer", "reviewer", ("approvers",))
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


async def running(store, holder="one", **fields):
    return await store.plans.save(plan(PlanStatus.APPLYING, expires_at=None, **fields), holder=holder)


async def test_a_plan_reads_back_whole_with_the_same_digest(store):
    steps = (step(1, warnings=("ü\0",), repeat={"nodeName": "a"}), step(2, BANK, status=Status.SKIPPED))
    changes = [rehearsal((2, 0)), rehearsal((1, 10), {"big": "x" * 100_000}), rehearsal((1, 2), {"z": 1.0, "a": True})]
    approvals = (Approval(person=REVIEWER, time=now()),)

    saved = await store.plans.save(plan(steps=steps, approvals=approvals, reason="Why\0"), rehearsals=changes)

    kept, kept_changes = await store.plans.get(saved.id), await store.plans.rehearsals(saved.id)
    assert (kept, kept.version, await store.plans.version(saved.id)) == (saved, 1, 1)
    in_order = sorted(changes, key=lambda change: change.ref)
    assert digest(kept.terms, kept.steps, kept_changes) == digest(Terms(), steps, in_order)


@given(JSON)
def test_any_manifest_dumps_to_the_same_json_after_storage(value):
    rows, original = PlanRows(Keyring(b"k" * 32)), rehearsal(data={"value": value})
    stored = [tuple(row.values()) for row in rows.changes(schema.rehearsals, "plan", [original])]

    (read,) = rows.read_changes(schema.rehearsals, Rehearsal, stored)

    assert read.model_dump_json() == original.model_dump_json()


async def test_an_id_that_no_plan_has_finds_nothing(store):
    for absent in ("absent", "", "nul\0", "\ud800", "x" * 100_000):
        assert await store.plans.get(absent) is None
        assert await store.plans.version(absent) is None
        assert await store.plans.rehearsals(absent) == []


async def test_a_stale_save_writes_nothing(store):
    draft = plan()
    first = await store.plans.save(draft)
    second = await store.plans.save(first.replace(description="Second"))

    for stale in (draft, first):
        with pytest.raises(Stale):
            await store.plans.save(stale.replace(steps=()), rehearsals=[rehearsal()], audit=[call(plan_id=first.id)])

    assert await store.plans.get(first.id) == second
    assert (await store.plans.rehearsals(first.id), await entries(store)) == ([], [])


async def test_of_twenty_callers_on_two_replicas_one_takes_the_plan(store, replica):
    approved = await store.plans.save(plan(PlanStatus.APPROVED))
    applying = approved.replace(status=PlanStatus.APPLYING)

    results = await asyncio.gather(
        *((store, replica)[number % 2].plans.save(applying, holder=str(number)) for number in range(20)),
        return_exceptions=True,
    )

    assert sorted(type(result).__name__ for result in results) == ["Plan"] + ["Stale"] * 19


async def test_the_journal_keeps_each_changes_last_outcome_and_ends_the_plan(store):
    started, effect = await running(store), rehearsal().effect
    failed = Outcome(
        ref=(1, 0), status=Status.UNKNOWN, effect=effect, error=RecordedFailure(code=Code.TIMEOUT, message="Late")
    )
    await store.plans.journal(started.id, "one", outcomes=[Outcome(ref=(1, 0), status=Status.APPLYING, effect=effect)])
    assert await store.plans.version(started.id) == 1

    late, last = rehearsal((1, 1)).replace(late=True), step(status=Status.UNKNOWN)
    end = started.replace(status=PlanStatus.PARTIAL_APPLIED, since=now(), reason="No answer", steps=(last,))
    audit = [call(event=Event.PLAN_ENDED, plan_id=started.id)]
    await store.plans.journal(
        started.id, "one", outcomes=[failed], steps=[last], rehearsals=[late], audit=audit, end=end
    )

    assert await store.plans.get(started.id) == end.replace(version=2)
    assert await store.plans.outcomes(started.id) == {(1, 0): failed}
    assert await store.plans.rehearsals(started.id) == [late]
    assert [entry.event for entry in await entries(store)] == [Event.PLAN_ENDED]
    with pytest.raises(Stale):
        await store.plans.journal(started.id, "one")


async def test_only_a_lease_that_has_run_out_is_seized_and_by_one_replica(store, replica):
    dead, alive = await running(store), await running(store)
    assert await replica.plans.seize_abandoned("two") == []
    await sql(store, "UPDATE plans SET lease_until = lease_until - 10100000")
    await store.plans.journal(alive.id, "one")

    seized = await asyncio.gather(replica.plans.seize_abandoned("two"), store.plans.seize_abandoned("three"))

    assert sorted(seized) == [[], [dead.id]]
    with pytest.raises(Stale):
        await store.plans.journal(dead.id, "one", outcomes=[Outcome(ref=(1, 0), status=Status.APPLYING)])
    assert await store.plans.outcomes(dead.id) == {}


async def test_a_stop_request_reaches_the_runner_and_only_a_running_plan(store, replica):
    started, waiting = await running(store), await store.plans.save(plan())
    assert await store.plans.journal(started.id, "one") is False

    assert await replica.plans.request_stop(started.id, [call(plan_id=started.id)]) is True
    assert await replica.plans.request_stop(waiting.id, [call(plan_id=waiting.id)]) is False

    assert await store.plans.journal(started.id, "one") is True
    assert [entry.plan_id for entry in await entries(store)] == [started.id]


async def test_open_overdue_and_undoing_plans_are_found(store):
    late = await store.plans.save(plan(expires_at=now() - timedelta(seconds=1)))
    ended = await store.plans.save(plan(PlanStatus.APPLIED, expires_at=None))
    undo = await store.plans.save(plan(PlanStatus.CREATED, undo_of=ended.id))

    assert await store.plans.overdue(now()) == [late.id]
    assert (await store.plans.count_open(AGENT.id), await store.plans.count_open("other")) == (2, 0)
    assert await store.plans.undos_of(ended.id) == [undo]


async def test_pages_list_pending_plans_first_within_filters_and_sight(store):
    time, staging = now(), Place("staging", "shop")
    for age, (name, status, fields) in enumerate(
        [
            ("empty", PlanStatus.CREATED, {"steps": ()}),
            ("both", PlanStatus.APPLIED, {"steps": (step(1), step(2, BANK)), "level": Level.HIGH}),
            ("shop", PlanStatus.PENDING, {}),
            ("own", PlanStatus.FAILED, {"steps": (step(1, BANK),), "proposer": REVIEWER}),
            ("staging", PlanStatus.PENDING, {"steps": (step(1, staging),)}),
        ]
    ):
        await store.plans.save(plan(status, id=name, created_at=time - timedelta(seconds=age // 2), **fields))

    async def listed(**wanted):
        names, cursor = [], ""
        while True:
            page = await store.plans.page(cursor=cursor, limit=1, **wanted)
            names += [each.id for each in page.items]
            if not (cursor := page.cursor):
                return names

    assert (
        await listed()
        == await listed(visibility=visibility(everything=True))
        == ["shop", "staging", "empty", "both", "own"]
    )
    assert await listed(statuses=[PlanStatus.FAILED, PlanStatus.PENDING]) == ["shop", "staging", "own"]
    assert await listed(level=Level.HIGH) == ["both"]
    assert await listed(agent="reviewer") == await listed(proposer_id=REVIEWER.id) == ["own"]
    assert (await listed(cluster="staging"), await listed(cluster="absent")) == (["staging"], [])
    assert await listed(visibility=visibility(SHOP)) == ["shop", "own"]
    assert await listed(visibility=visibility(SHOP, BANK, owner="nobody")) == ["shop", "both", "own"]
    assert await listed(visibility=visibility(SHOP, staging), cluster="staging") == ["staging"]
    assert await listed(visibility=visibility(owner="nobody")) == []
    assert await store.places() == sorted([SHOP, BANK, staging])


async def test_a_payload_is_not_in_clear_and_opens_only_in_its_own_row(store):
    changes = [rehearsal((1, 0), {"token": "hunter2"}), rehearsal((1, 1), {"padding": "x" * 100_000})]
    saved = await store.plans.save(plan(), rehearsals=changes, audit=[call()])
    everything = [await sql(store, f"SELECT * FROM {table}") for table in schema.metadata.tables]
    values = [value for rows in everything for row in rows for value in row]
    assert not [value for value in values for word in ("hunter2", "Rotate", "allow") if word in repr(value)]
    assert max(len(value) for value in values if isinstance(value, bytes)) < 5000

    await sql(store, "UPDATE rehearsals SET payload = (SELECT payload FROM rehearsals WHERE change = 1)")

    with pytest.raises(Failure, match="does not decrypt"):
        await store.plans.rehearsals(saved.id)
