"""The status and Warning events that a kubelet would report for a pod. No I/O."""

from dataclasses import dataclass
from hashlib import sha256

from gateway.sandbox.api import Json, timestamp
from gateway.sandbox.nodes.conventions import Symptom, symptom_of
from gateway.sandbox.nodes.references import Unmet

RESTARTS = 5


@dataclass(frozen=True)
class WarningEvent:
    reason: str
    message: str
    field_path: str = ""


class Report:
    def __init__(self, pod: Json, ip: str, unmet: Unmet) -> None:
        self.warnings = [WarningEvent("FailedMount", unmet.volume)] if unmet.volume else []
        self._pod, self._unmet, self._now = pod, unmet, timestamp()
        spec = pod["spec"]

        held, initializers = bool(unmet.volume), []
        for container in spec.get("initContainers", []):
            initializers.append(self._container(container, "initContainers", held))
            held = held or not initializers[-1]["ready"]
        containers = [self._container(container, "containers", held) for container in spec["containers"]]
        phase = _phase(initializers, containers)
        unready = [status["name"] for status in containers if not status["ready"]]
        incomplete = [status["name"] for status in initializers if not status["ready"]]
        readiness = _problem("ContainersNotReady", "unready", unready)
        if phase == "Succeeded":
            readiness = {"reason": "PodCompleted", "message": None}
        self.status: Json = {
            "phase": phase,
            "observedGeneration": pod["metadata"].get("generation"),
            "conditions": [
                self._condition("PodScheduled", {}),
                self._condition("Initialized", _problem("ContainersNotInitialized", "incomplete", incomplete)),
                self._condition("ContainersReady", readiness),
                self._condition("Ready", readiness),
            ],
            "hostIP": "127.0.0.1",
            "hostIPs": [{"ip": "127.0.0.1"}],
            **({} if unmet.volume else {"podIP": ip, "podIPs": [{"ip": ip}]}),
            "startTime": pod["status"].get("startTime", self._now),
            "initContainerStatuses": initializers,
            "containerStatuses": containers,
        }

    def _condition(self, kind: str, problem: Json) -> Json:
        condition = {"type": kind, "status": str(not problem), "lastTransitionTime": self._now}
        return condition | (problem or {"reason": None, "message": None})

    def _container(self, container: Json, group: str, held: bool) -> Json:
        metadata, spec = self._pod["metadata"], self._pod["spec"]
        name, image, symptom = container["name"], container["image"], symptom_of(self._pod, container)
        status = {"name": name, "image": image, "imageID": "", "ready": False, "started": False, "restartCount": 0}

        def warn(reason: str, message: str) -> None:
            self.warnings.append(WarningEvent(reason, message, f"spec.{group}{{{name}}}"))

        def waiting(reason: str, message: str | None = None) -> Json:
            return status | {"state": {"waiting": {"reason": reason, "message": message}}}

        def terminated(code: int, reason: str) -> Json:
            return {"terminated": {"exitCode": code, "reason": reason, "startedAt": self._now, "finishedAt": self._now}}

        if held:
            return waiting("PodInitializing" if "initContainers" in spec else "ContainerCreating")
        if symptom is Symptom.MISSING:
            warn("Failed", f'Failed to pull image "{image}": failed to resolve reference "{image}": not found')
            warn("Failed", "Error: ImagePullBackOff")
            return waiting("ImagePullBackOff", f'Back-off pulling image "{image}"')
        if problem := self._unmet.environments.get(name):
            warn("Failed", f"Error: {problem}")
            return waiting("CreateContainerConfigError", problem)

        status["imageID"] = f"sha256:{sha256(image.encode()).hexdigest()}"
        status["containerID"] = f"sandbox://{sha256((metadata['uid'] + name + image).encode()).hexdigest()}"
        if symptom in (Symptom.CRASH, Symptom.OOM):
            end = terminated(137, "OOMKilled") if symptom is Symptom.OOM else terminated(1, "Error")
            if spec["restartPolicy"] == "Never":
                return status | {"state": end}
            pod = f"{metadata['name']}_{metadata['namespace']}({metadata['uid']})"
            warn("BackOff", f"Back-off restarting failed container {name} in pod {pod}")
            message = f"back-off 2m40s restarting failed container={name} pod={pod}"
            return waiting("CrashLoopBackOff", message) | {"lastState": end, "restartCount": RESTARTS}

        running = status | {"state": {"running": {"startedAt": self._now}}, "started": True}
        if symptom is Symptom.UNREADY:
            warn("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503")
            return running
        if group == "initContainers":
            if container.get("restartPolicy") != "Always":
                return status | {"state": terminated(0, "Completed"), "ready": True}
        elif any(owner["kind"] == "Job" for owner in metadata.get("ownerReferences", [])):
            return status | {"state": terminated(0, "Completed")}
        return running | {"ready": True}


def _problem(reason: str, adjective: str, names: list[str]) -> Json:
    return {"reason": reason, "message": f"containers with {adjective} status: [{' '.join(names)}]"} if names else {}


def _phase(initializers: list[Json], containers: list[Json]) -> str:
    def exit_codes(statuses: list[Json]) -> list[int]:
        return [status["state"]["terminated"]["exitCode"] for status in statuses if "terminated" in status["state"]]

    if any(exit_codes(initializers)):
        return "Failed"
    if len(codes := exit_codes(containers)) == len(containers):
        return "Failed" if any(codes) else "Succeeded"
    return "Running" if all("containerID" in status for status in containers) else "Pending"
