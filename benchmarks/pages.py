"""The pages, as the server answers them."""

from datetime import timedelta
from functools import partial

from benchmarks import objects
from benchmarks.measure import interleaved, peak_memory, table, timed
from gateway.model.audit import Entry, Event, now
from gateway.model.decision import Level, PlanStatus
from tests.harness import steps


async def page(person, path):
    response = await person.http.get(path)
    assert response.status_code == 200, response.text[:500]
    return response.content


async def plan_page(rig):
    rows = []
    for count in (1, 100, 1000):
        await rig.cluster.create_namespace(namespace := f"page-{count}")
        plan = await rig.propose(steps.apply(*objects.mixed(namespace, count)))
        (opened,) = await interleaved(partial(page, rig.approver, f"/plans/{plan['planId']}"))
        await rig.ours.call("cancel_plan", planId=plan["planId"])
        rows.append([f"A plan of {count:,} change{'s' * (count > 1)}", opened.ms, len(opened.result)])
    for path in ("/plans", "/audit", "/keys"):
        (opened,) = await interleaved(partial(page, rig.approver, path), seconds=1)
        rows.append([f"`{path}`", opened.ms, len(opened.result)])
    table("Pages", ["Page", "ms", "Bytes"], rows)


async def _fill(gateway, plan, start, stop):
    """Entries up to the number `stop`, and an ended plan for each hundred."""
    first = now() - timedelta(days=30)
    for low in range(start, stop, 5000):
        await gateway.store.audit.add(
            *(
                Entry(
                    event=Event.TOOL_CALL,
                    time=first + timedelta(seconds=number),
                    agent=f"agent-{number % 20}",
                    owner="sre",
                    tool="get_pod",
                    level=Level.HIGH if number % 50 == 0 else Level.LOW,
                    cluster="sandbox",
                    namespace=f"team-{number % 40}",
                    name=f"pod-{number}",
                )
                for number in range(low, low + 5000)
            )
        )
    for number in range(start, stop, 100):
        ended = {"status": PlanStatus.APPLIED, "expires_at": None, "created_at": first + timedelta(seconds=number)}
        await gateway.store.plans.save(plan.replace(id=f"{number:016x}", version=0, **ended))


async def _export(person):
    lines = 0
    async with person.http.stream("GET", "/audit/export?format=jsonl", timeout=600) as response:
        async for chunk in response.aiter_bytes():
            lines += chunk.count(b"\n")
    return lines


async def long_trail(rig):
    paths, columns, have = ("/audit", "/audit?level=HIGH", "/audit?agent=agent-7", "/plans"), [], 0
    async with rig.another_gateway("trail") as gateway:
        person = await gateway.person()
        proposed = await rig.propose(steps.scale("shop", "web", 3), client=await rig.client(gateway))
        plan = await gateway.store.plans.get(proposed["planId"])
        for size in (10_000, 1_000_000):
            await _fill(gateway, plan, have, have := size)
            timings = await interleaved(*(partial(page, person, path) for path in paths))
            async with peak_memory(gateway.process.pid) as peak:
                exported = await timed(partial(_export, person))
            assert exported.result >= size
            columns.append([*(each.ms for each in timings), exported.ms, peak[0]])
    names = [*(f"`{path}`, ms" for path in paths), "Export of all, ms", "Gateway and OPA during it, MB"]
    rows = [[name, small, large, large / small] for name, small, large in zip(names, *columns, strict=True)]
    table("A long audit trail", ["Work", "10,000 entries", "1,000,000", "Ratio"], rows)
