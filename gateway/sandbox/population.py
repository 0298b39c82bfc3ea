"""Filling a sandbox: the sample shop, and pods by the thousand."""

import asyncio
from pathlib import Path

import yaml

from gateway.model.errors import SetupError
from gateway.sandbox.api import Api, Json, path_of, until
from gateway.sandbox.lifecycle import START_SECONDS, Sandbox

SHOP = Path(__file__).with_name("shop.yaml")
_BAD_TAG = "2.4.0"


async def install_shop(sandbox: Sandbox) -> None:
    """Install the shop in the namespace `shop`, then release the version of checkout that crashes."""
    api = sandbox.api
    namespace, *items = yaml.safe_load_all(SHOP.read_bytes())
    await _create_namespace(api, namespace["metadata"]["name"])
    for item in (namespace, *items):
        await api.apply(item, manager="shop-release")
    workloads = {item["metadata"]["name"]: item for item in items if "template" in item.get("spec", {})}

    async def all_ready() -> bool:
        return all([_is_ready(await api.get(path_of(workload))) for workload in workloads.values()])

    async def checkout_crashes() -> bool:
        pods = (await api.get("/api/v1/namespaces/shop/pods?labelSelector=app=checkout"))["items"]
        crashed = [pod for pod in pods if any(c["restartCount"] for c in pod["status"].get("containerStatuses", []))]
        return len(crashed) == len(pods) == checkout["spec"]["replicas"]

    checkout = workloads["checkout"]
    checkout["metadata"]["annotations"]["kubernetes.io/change-cause"] = f"Release {_BAD_TAG}"
    container = checkout["spec"]["template"]["spec"]["containers"][0]
    container["image"] = f"{container['image'].rpartition(':')[0]}:{_BAD_TAG}"
    try:
        async with asyncio.timeout(START_SECONDS):
            await until(all_ready)
            await api.apply(checkout, manager="shop-release")
            await until(checkout_crashes)
    except TimeoutError:
        raise SetupError(f"The shop did not roll out. See the logs in {sandbox.kubeconfig.parent}.") from None


def _is_ready(workload: Json) -> bool:
    status = workload["status"]
    wanted = workload["spec"].get("replicas", status.get("desiredNumberScheduled"))
    return bool(wanted) and status.get("readyReplicas", status.get("numberReady")) == wanted


async def add_pods(sandbox: Sandbox, namespace: str, count: int, name: str = "load", like: Json | None = None) -> None:
    """Make `count` Running pods, `name`-00000 and on, labelled app=`name`. They pass no controller or scheduler.

    `like` is a pod template for them.
    """
    api, pods = sandbox.api, f"/api/v1/namespaces/{namespace}/pods"
    await _create_namespace(api, namespace)
    nodes = [node["metadata"]["name"] for node in (await api.get("/api/v1/nodes"))["items"]]
    container = {"name": "app", "image": f"registry.example/{name}:1.0.0", "ports": [{"containerPort": 8080}]}
    template = like or {"metadata": {"labels": {}}, "spec": {"containers": [container]}}
    numbers = iter(range(count))

    async def create_some() -> None:
        for number in numbers:
            metadata = {"name": f"{name}-{number:05}", "labels": template["metadata"]["labels"] | {"app": name}}
            spec = template["spec"] | {"nodeName": nodes[number % len(nodes)]}
            await api.send("POST", pods, {"metadata": metadata, "spec": spec})

    async def none_pending() -> bool:
        query = f"labelSelector=app={name}&fieldSelector=status.phase=Pending&limit=1"
        return not (await api.get(f"{pods}?{query}"))["items"]

    await asyncio.gather(*(create_some() for _ in range(16)))
    await until(none_pending, every=0.5)


async def _create_namespace(api: Api, name: str) -> None:
    await api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    await api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}})
