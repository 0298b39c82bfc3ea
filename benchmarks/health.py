"""Diagnosis and gates, on a cluster 20 ms away."""

from functools import partial
from statistics import median

from benchmarks.measure import interleaved, table
from tests.harness import steps
from tests.harness.cluster import deployment


async def health(rig):
    async with rig.distant() as far:
        await _diagnosis(far)
        await _gates(far)


async def _diagnosis(rig, counts=(1, 100)):
    await rig.cluster.create_namespace(namespace := "diagnosis")
    rows = []
    for count in counts:
        await rig.cluster.apply(deployment(name := f"web-{count}", namespace, count))
        await rig.cluster.rolled_out("Deployment", name, namespace)
        subject = {"clusterId": steps.CLUSTER, "namespace": namespace, "kind": "Deployment", "name": name}
        (timing,) = await interleaved(partial(rig.ours.call, "diagnose_workload", **subject))
        rows.append([f"{count} pod{'s' * (count > 1)}", timing.ms])
    table("`diagnose_workload`", ["Deployment of", "ms"], rows)


async def _gates(rig, counts=(1, 300), rounds=3):
    """Each round changes a label, so nothing has to roll out, and the gate's own time is what is left."""
    rows = []
    for count in counts:
        await rig.cluster.create_namespace(namespace := f"gates-{count}")
        workloads = [deployment(f"web-{number}", namespace, int(number < 100)) for number in range(count)]
        await rig.carry_out(steps.apply(*workloads, wait=300))
        samples = {0: [], 300: []}
        for number in range(rounds):
            for wait, own in samples.items():
                for each in workloads:
                    each["metadata"]["labels"]["round"] = f"{number}-{wait}"
                own.append((await rig.carry_out(steps.apply(*workloads, wait=wait)))[1])
        rows.append([f"{count} Deployment{'s' * (count > 1)}", *map(median, samples.values())])
    table("`apply_plan`, with a gate that has no stable time", ["Step", "Without, ms", "With, ms"], rows)
