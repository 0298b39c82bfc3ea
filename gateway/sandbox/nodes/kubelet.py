"""Watches bound pods, reports each one's status once, and finishes deletions."""

import asyncio
import sys
from dataclasses import dataclass
from ipaddress import ip_network
from itertools import count

from gateway.sandbox.api import REQUEST_ERRORS, Api, ApiError, Json, path_of, timestamp
from gateway.sandbox.nodes.containers import RESTARTS, WarningEvent
from gateway.sandbox.nodes.conventions import annotation, is_ignored
from gateway.sandbox.nodes.references import Unmet, unmet_references
from gateway.sandbox.nodes.status import Report, closed_gates

_POD_NETWORK = ip_network("10.128.0.0/9")
_WORKERS = 16
_RETRY_SECONDS = 1


@dataclass(frozen=True, slots=True)
class RunningPod:
    """What metrics and the network need to know."""

    namespace: str
    name: str
    node: str
    labels: dict[str, str]
    containers: list[str]
    ip: str
    local_port: str
    usage: str


class Kubelet:
    def __init__(self, api: Api) -> None:
        self.running: dict[tuple[str, str], RunningPod] = {}
        self._api = api
        self._addresses = count(1)
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        # All by UID. A pod is held whole only until it is dealt with.
        self._unsettled: dict[str, Json] = {}
        self._reported: dict[str, tuple[object, ...]] = {}

    async def run(self) -> None:
        await asyncio.gather(self._watch(), *(self._work() for _ in range(_WORKERS)))

    async def _watch(self) -> None:
        async for event, pod in self._api.watch("/api/v1/pods", fieldSelector="spec.nodeName!="):
            if event == "RESET":
                self.running.clear()
                continue
            metadata = pod["metadata"]
            uid = metadata["uid"]
            if event == "DELETED":
                self.running.pop((metadata["namespace"], metadata["name"]), None)
                self._reported.pop(uid, None)
                continue
            self._remember(pod, pod["status"])
            if uid in self._unsettled:
                self._unsettled[uid] = pod
            elif not self._is_settled(pod):
                self._unsettled[uid] = pod
                self._queue.put_nowait(uid)

    def _is_settled(self, pod: Json) -> bool:
        metadata = pod["metadata"]
        if is_ignored(pod):
            return True
        if "deletionTimestamp" in metadata:
            return not metadata.get("deletionGracePeriodSeconds")
        return _has_ended(pod) or self._reported.get(metadata["uid"]) == _inputs(pod)

    async def _work(self) -> None:
        while True:
            uid = await self._queue.get()
            pod = self._unsettled[uid]
            try:
                done = self._is_settled(pod) or await self._settle(pod)
            except REQUEST_ERRORS as error:
                print(f"{path_of(pod)}: {error}", file=sys.stderr)
                done = isinstance(error, ApiError) and error.status in (404, 409, 422)  # gone, or replaced
            if self._unsettled[uid] is not pod:
                self._queue.put_nowait(uid)
            elif done:
                del self._unsettled[uid]
            else:
                asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._queue.put_nowait, uid)

    async def _settle(self, pod: Json) -> bool:
        """False while the pod waits for a ConfigMap or Secret."""
        uid, path = pod["metadata"]["uid"], path_of(pod)
        if "deletionTimestamp" in pod["metadata"]:
            # Only a pod that a finalizer keeps is there to be read afterwards.
            if pod["metadata"].get("finalizers") and not _has_ended(pod):
                await self._api.set_status(path, uid, Report(pod, self._address(pod), Unmet()).status)
            await self._api.send("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
            return True
        unmet = await unmet_references(self._api, pod)
        outcome = (*_inputs(pod), unmet) if unmet else _inputs(pod)
        if self._reported.get(uid) == outcome:
            return await self._api.find(path) is None
        report = Report(pod, self._address(pod), unmet)
        # The status goes last, so that whoever waits for it finds the events and metrics there.
        for warning in report.warnings:
            await self._warn(pod, warning)
        self._remember(pod, report.status)
        await self._api.set_status(path, uid, report.status)
        self._reported[uid] = outcome
        return not unmet

    def _address(self, pod: Json) -> str:
        return pod["status"].get("podIP") or str(_POD_NETWORK[next(self._addresses)])

    async def _warn(self, pod: Json, warning: WarningEvent) -> None:
        metadata, node, now = pod["metadata"], pod["spec"]["nodeName"], timestamp()
        subject = {key: metadata[key] for key in ("namespace", "name", "uid")}
        event = {
            "metadata": {"generateName": f"{metadata['name'][:50].rstrip('.-')}-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "fieldPath": warning.field_path, **subject},
            "type": "Warning",
            "reason": warning.reason,
            "message": warning.message,
            "count": RESTARTS,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "source": {"component": "kubelet", "host": node},
            "reportingComponent": "kubelet",
            "reportingInstance": node,
        }
        await self._api.send("POST", f"/api/v1/namespaces/{metadata['namespace']}/events", event)

    def _remember(self, pod: Json, status: Json) -> None:
        metadata = pod["metadata"]
        key = metadata["namespace"], metadata["name"]
        containers = [entry["name"] for entry in status.get("containerStatuses", []) if "running" in entry["state"]]
        if not containers:
            self.running.pop(key, None)
            return
        self.running[key] = RunningPod(
            *key,
            node=pod["spec"]["nodeName"],
            labels=metadata.get("labels", {}),
            containers=containers,
            ip=status.get("podIP", ""),
            local_port=annotation(pod, "local-port"),
            usage=annotation(pod, "usage"),
        )


def _has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def _inputs(pod: Json) -> tuple[object, ...]:
    """All that can change in a pod and alter its status here."""
    return annotation(pod, "symptom"), pod["metadata"].get("generation"), closed_gates(pod)
