"""Node objects: the sandbox's own, and any that a user adds, are made Ready."""

from contextlib import suppress

from gateway.sandbox.api import REQUEST_ERRORS, Api, Json, path_of, timestamp
from gateway.sandbox.layout import Layout
from gateway.sandbox.nodes.conventions import is_ignored

_CAPACITY = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "20000"}
_CONDITIONS = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
)


class Machines:
    def __init__(self, api: Api, layout: Layout) -> None:
        self.labels: dict[str, dict[str, str]] = {}
        self._api = api
        self._layout = layout
        self._endpoints = {"daemonEndpoints": {"kubeletEndpoint": {"Port": layout.kubelet_port}}}

    async def register(self) -> None:
        # Only a snapshot brings nodes along, and they have the port of the sandbox that it was taken from.
        for old in (await self._api.get("/api/v1/nodes"))["items"]:
            path = f"/api/v1/nodes/{old['metadata']['name']}"
            await self._api.set_status(path, old["metadata"]["uid"], self._endpoints)
        for number in range(1, self._layout.nodes + 1):
            name = f"node-{number}"
            labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
            node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}
            await self._api.apply(node, manager="kubelet")

    async def run(self) -> None:
        version = (await self._api.get("/version"))["gitVersion"]
        async for event, node in self._api.watch("/api/v1/nodes"):
            if event == "RESET":
                self.labels.clear()
                continue
            metadata = node["metadata"]
            if event == "DELETED" or is_ignored(node):
                self.labels.pop(metadata["name"], None)
                continue
            self.labels[metadata["name"]] = metadata.get("labels", {})
            if "conditions" not in node["status"]:
                with suppress(*REQUEST_ERRORS):  # the node is gone, or the watch breaks too and brings it again
                    await self._api.set_status(path_of(node), metadata["uid"], self._status(metadata["name"], version))

    def _status(self, name: str, version: str) -> Json:
        times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), timestamp())
        return {
            "capacity": _CAPACITY,
            "allocatable": _CAPACITY,
            "conditions": [
                dict(zip(("type", "status", "reason", "message"), row, strict=True)) | times for row in _CONDITIONS
            ],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}, {"type": "Hostname", "address": name}],
            **self._endpoints,
            "nodeInfo": {
                "kubeletVersion": version,
                "operatingSystem": "linux",
                "architecture": "amd64",
                "osImage": "Plangate sandbox (simulated)",
                "containerRuntimeVersion": "sandbox://1",
            },
        }
