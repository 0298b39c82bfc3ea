"""Approving a plan, and proposing its undo."""

from functools import partial
from statistics import median

from benchmarks import objects
from benchmarks.measure import table, timed
from tests.harness import steps


async def approval(rig, counts=(1, 300), rounds=5):
    rows = []
    for count in counts:
        await rig.cluster.create_namespace(namespace := f"approval-{count}")
        samples = []
        for _ in range(rounds):
            plan = await rig.propose(steps.apply(*objects.mixed(namespace, count)))
            # The person opens the page first. `elapsed` is the POST's alone.
            response = await rig.approver.try_approve(plan)
            assert response.status_code == 303, response.text[:500]
            samples.append(response.elapsed.total_seconds() * 1000)
            await rig.ours.call("cancel_plan", planId=plan["planId"])
        rows.append([f"{count:,} change{'s' * (count > 1)}", median(samples)])
    table("An approval", ["Plan", "The form's POST, ms"], rows)


async def _proposed_undo(rig, plan):
    """A large undo is still being drafted when `undo_plan` answers."""
    undo = await rig.ours.call("undo_plan", planId=plan["planId"])
    while undo["status"] == "CREATED":
        undo = await rig.ours.call("get_plan_approve_status", planId=undo["planId"], waitSeconds=50)
    assert undo["status"] == "PENDING", undo
    return undo


async def undo(rig, counts=(100, 2000)):
    rows = []
    for count in counts:
        await rig.cluster.create_namespace(namespace := f"undo-{count}")
        rows.append([f"{count:,} objects"])
        for version in (1, 2):
            plan = await rig.propose(steps.apply(*objects.mixed(namespace, count, version=version)))
            await rig.see_through(plan)
            await objects.settled(rig.cluster, namespace)
            try:
                proposal = await timed(partial(_proposed_undo, rig, plan))
            except RuntimeError as error:
                if "TIMEOUT" not in str(error):
                    raise
                rows[-1].append("Timed out")
            else:
                rows[-1].append(proposal.ms)
                await rig.ours.call("cancel_plan", planId=proposal.result["planId"])
    table("`undo_plan`, until the undo is PENDING", ["Plan", "Of creates, ms", "Of updates, ms"], rows)
