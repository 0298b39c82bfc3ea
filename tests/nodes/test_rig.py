"""The real node runs containers, and keeps to its namespaces."""

import os
from pathlib import Path

import psutil

from tests.harness.cluster import deployment, eventually, on_node, pod
from tests.nodes.workloads import HTTP_PROBE, PORT, container


async def test_a_release_serves_its_version(cluster, namespace, agent):
    await cluster.apply(deployment("web", namespace, containers=[container(tag="2.0.0", readinessProbe=HTTP_PROBE)]))
    await cluster.rolled_out("Deployment", "web", namespace)

    (running,) = await cluster.list("Pod", namespace)
    name = running["metadata"]["name"]
    assert await cluster.request("GET", f"/api/v1/namespaces/{namespace}/pods/{name}:{PORT}/proxy/") == b"2.0.0\n"
    assert await cluster.kubectl("exec", "-n", namespace, name, "--", "hostname") == f"{name}\n"
    assert name in await agent.text("list_k8s", apiGroup="", resource="pods", namespace=namespace)


async def test_a_node_whose_kubelet_stops_is_not_ready_until_it_is_back(cluster, namespace, own_node):
    await cluster.apply(pod("web", namespace, **on_node(own_node.name)))
    await cluster.rolled_out("Pod", "web", namespace)

    async def unready():
        conditions = (await cluster.get("Pod", "web", namespace))["status"]["conditions"]
        return any(each["type"] == "Ready" and each["status"] == "False" for each in conditions)

    await own_node.stop_kubelet()
    await eventually(unready)
    await own_node.start_kubelet()

    back = await cluster.rolled_out("Pod", "web", namespace)
    assert back["status"]["containerStatuses"][0]["restartCount"] == 0


def test_nothing_is_routed_out_and_the_hosts_settings_and_cgroups_are_read_only():
    routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    assert {device.rstrip("0123456789") for device, *_ in routes} <= {"node", "pods"}
    assert "00000000" not in [destination for _, destination, *_ in routes]

    cgroups = [each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype.startswith("cgroup")]
    assert cgroups
    assert all(os.statvfs(path).f_flag & os.ST_RDONLY for path in ("/proc/sys", *cgroups))
