"""What is wrong with one pod, from its status alone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from gateway.model.kubernetes.objects import Obj, controller_of, dig
from gateway.model.kubernetes.workloads import condition, containers, finished

CRASHES = ("OOMKilled", "CrashLoopBackOff", "Crashed")

_RECENT = timedelta(minutes=10)
"""Twice the longest back-off: between two crashes a container is briefly Running."""
_STARTING = ("ContainerCreating", "PodInitializing")
_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


@dataclass(frozen=True, slots=True)
class Patient:
    """As little of a pod as a diagnosis needs, since there may be thousands."""

    name: str
    uid: str
    owner: tuple[str, str] | None
    ready: bool
    ended: bool
    symptoms: list[Obj]
    claims: list[str]
    port_names: list[str]
    probes: dict[str, Obj]

    @classmethod
    def of(cls, pod: Obj) -> Self:
        spec, symptoms = pod["spec"], _symptoms(pod)
        claims = (dig(volume, "persistentVolumeClaim", "claimName") for volume in spec.get("volumes") or ())
        ill = containers(spec) if symptoms else ()
        return cls(
            pod["metadata"]["name"],
            pod["metadata"]["uid"],
            _owner(pod),
            condition(pod, "Ready").get("status") == "True",
            finished(pod),
            symptoms,
            list(filter(None, claims)),
            [port.get("name") for container in containers(spec) for port in container.get("ports") or ()],
            {container["name"]: {key: container[key] for key in _PROBES if key in container} for container in ill},
        )


def _owner(pod: Obj) -> tuple[str, str] | None:
    if not (owner := controller_of(pod)):
        return None
    suffix = f"-{dig(pod, 'metadata', 'labels', 'pod-template-hash')}"
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        return "Deployment", owner["name"].removesuffix(suffix)
    return owner["kind"], owner["name"]


def _symptoms(pod: Obj) -> list[Obj]:
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    if deadline := metadata.get("deletionTimestamp"):
        stuck = {"cause": "StuckTerminating", "node": spec.get("nodeName"), "finalizers": metadata.get("finalizers")}
        return [] if _is_recent(deadline) else [stuck]
    if status.get("phase") == "Succeeded":
        return []
    if status.get("reason"):
        return [{"cause": status["reason"], "message": status.get("message")}]
    if (scheduled := condition(pod, "PodScheduled")).get("status") == "False":
        requests = {entry["name"]: dig(entry, "resources", "requests") for entry in containers(spec)}
        return [
            {
                "cause": scheduled.get("reason") or "Unschedulable",
                "message": scheduled.get("message"),
                "requests": {name: amounts for name, amounts in requests.items() if amounts},
                "nodeSelector": spec.get("nodeSelector"),
            }
        ]
    specs = {container["name"]: container for container in containers(spec)}
    symptoms = [
        {"cause": symptom["cause"], "container": entry["name"], "image": specs[entry["name"]].get("image")} | symptom
        for entry in (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ()))
        if entry["name"] in specs and (symptom := _of_container(specs[entry["name"]], entry))
    ]
    if symptoms or (ready := condition(pod, "Ready")).get("status") == "True":
        return symptoms
    cause = "Pending" if status.get("phase", "Pending") == "Pending" else "NotReady"
    return [{"cause": cause, "message": ready.get("message"), "node": spec.get("nodeName")}]


def _of_container(container: Obj, status: Obj) -> Obj | None:
    waiting, ended = dig(status, "state", "waiting") or {}, dig(status, "state", "terminated")
    reason = waiting.get("reason")
    if reason and reason not in (*_STARTING, "CrashLoopBackOff"):
        return {"cause": "ImagePullBackOff" if reason == "ErrImagePull" else reason, "message": waiting.get("message")}
    if ended and not ended.get("exitCode"):
        return None
    last = ended or dig(status, "lastState", "terminated") or {}
    if ended or reason == "CrashLoopBackOff" or _is_recent(last.get("finishedAt")):
        crash = {
            "cause": "CrashLoopBackOff" if reason == "CrashLoopBackOff" else "Crashed",
            "exitCode": last.get("exitCode"),
            "restarts": status.get("restartCount"),
            "message": last.get("message"),
            "previous": not ended,
            "at": last.get("finishedAt"),
        }
        if last.get("reason") == "OOMKilled":
            crash |= {"cause": "OOMKilled", "memoryLimit": dig(container, "resources", "limits", "memory") or "none"}
        return crash
    return {"cause": "NotReady"} if dig(status, "state", "running") is not None and not status.get("ready") else None


def _is_recent(time: str | None) -> bool:
    return time is not None and datetime.now(UTC) - datetime.fromisoformat(time) < _RECENT
