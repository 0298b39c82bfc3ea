"""Approving a plan, proposing its undo, and a release that undoes itself."""

from functools import partial
from statistics import median

from benchmarks import objects
from benchmarks.measure import table, timed
from tests.harness import steps
from tests.harness.cluster import IMAGE, job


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


async def releases(rig, counts=(3, 300), rounds=3):
    """Updates, and then a Job that fails its gate. Each plan is first proposed again, so that is timed too."""
    rows = []
    async with rig.distant() as far:
        for count in counts:
            samples = {"stop": [], "undo": []}
            for number, on_failure in enumerate([*samples] * rounds):
                await rig.cluster.create_namespace(namespace := f"releases-{count}-{number}")
                await rig.carry_out(steps.apply(*objects.mixed(namespace, count)))
                await objects.settled(rig.cluster, namespace)
                failing = job("check", namespace, image=f"{IMAGE}-crash")
                failing["spec"]["backoffLimit"] = 0
                plan = [steps.apply(*objects.mixed(namespace, count, version=2)), steps.apply(failing, wait=60)]
                samples[on_failure].append(await _failed_release(far, plan, on_failure))
            for on_failure, own in samples.items():
                rows.append([f"{count:,} updates, `{on_failure}`", *map(median, zip(*own, strict=True))])
    columns = ["Plan, `onFailure`", "Propose, ms", "`fromPlanId`, ms", "The page, ms", "Run until its end, ms"]
    table("A release that fails, on a distant cluster", columns, rows)


async def _failed_release(rig, plan, on_failure):
    create = partial(rig.ours.call, "create_plan")
    first = await timed(partial(create, description="A release", steps=plan, onFailure=on_failure))
    await rig.ours.call("cancel_plan", planId=first.result["planId"])
    again = await timed(partial(create, fromPlanId=first.result["planId"]))
    page = await timed(partial(rig.approver.page, again.result))
    await rig.approver.approve(again.result)
    named = {"planId": again.result["planId"]}
    token = (await rig.ours.call("get_plan_approve_status", **named))["approvalToken"]

    async def run():
        result = await rig.ours.call("apply_plan", **named, approvalToken=token)
        while result["status"] == "APPLYING":
            result = await rig.ours.call("get_plan_approve_status", **named, waitSeconds=50)
        return result

    ended = await timed(run)
    assert ended.result["status"] == "PARTIAL_APPLIED" and ("undo" in ended.result) == (on_failure == "undo"), ended
    if rest := ended.result.get("restPlanId"):
        assert ended.result["undoPlanId"] != rest, ended
        await rig.ours.call("cancel_plan", planId=rest)
    return first.ms, again.ms, page.ms, ended.ms
