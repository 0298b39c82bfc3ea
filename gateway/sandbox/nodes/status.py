"""The status and Warning events that a kubelet would report for a pod. No I/O."""

from gateway.sandbox.api import Json, timestamp
from gateway.sandbox.nodes.containers import Container, WarningEvent
from gateway.sandbox.nodes.references import Unmet


class Report:
    def __init__(self, pod: Json, ip: str, unmet: Unmet) -> None:
        self._pod, self._deleted = pod, "deletionTimestamp" in pod["metadata"]
        self._init, self._main = (
            [Container(pod, spec, group) for spec in pod["spec"].get(group, [])]
            for group in ("initContainers", "containers")
        )
        everyone = (*self._init, *self._main)
        for container in () if unmet.volume or self._deleted else everyone:
            container.start(unmet.environments.get(container.name))
            if container.is_init and not container.lets_the_next_start:
                break
        if self._deleted or self._phase() in ("Succeeded", "Failed"):
            for container in everyone:
                container.stop()

        self.warnings = [WarningEvent("FailedMount", unmet.volume)] if unmet.volume else []
        self.warnings += [warning for container in everyone for warning in container.warnings]
        self.status: Json = {
            "phase": self._phase(),
            "observedGeneration": pod["metadata"].get("generation"),
            "conditions": [self._condition(kind, fields) for kind, fields in self._conditions(unmet).items()],
            "hostIP": "127.0.0.1",
            "hostIPs": [{"ip": "127.0.0.1"}],
            **({} if unmet.volume else {"podIP": ip, "podIPs": [{"ip": ip}]}),
            "startTime": pod["status"].get("startTime", timestamp()),
            "initContainerStatuses": [container.status for container in self._init],
            "containerStatuses": [container.status for container in self._main],
        }

    def _phase(self) -> str:
        codes = [container.exit_code for container in self._main]
        if all(code == 0 for code in codes):
            return "Succeeded"
        if self._deleted or None not in codes or any(each.exit_code for each in self._init if not each.is_sidecar):
            return "Failed"
        return "Running" if all("containerID" in container.status for container in self._main) else "Pending"

    def _conditions(self, unmet: Unmet) -> dict[str, Json]:
        phase = self._phase()
        serving = (*(each for each in self._init if each.is_sidecar), *self._main)
        begun = any("containerID" in container.status for container in self._main)
        incomplete = [each.name for each in self._init if not (begun or each.lets_the_next_start)]
        initialized = _unless("ContainersNotInitialized", "incomplete", incomplete)
        ready = _unless("ContainersNotReady", "unready", [each.name for each in serving if not each.status["ready"]])
        if phase == "Succeeded":
            initialized, ready = {"reason": "PodCompleted"}, {"status": "False", "reason": "PodCompleted"}
        elif phase == "Failed":
            ready = {"status": "False", "reason": "PodFailed"}
        return {
            "PodReadyToStartContainers": {"status": str(phase in ("Pending", "Running") and not unmet.volume)},
            "Initialized": initialized,
            "Ready": ready or closed_gates(self._pod),
            "ContainersReady": ready,
            "PodScheduled": {},
        }

    def _condition(self, kind: str, fields: Json) -> Json:
        condition = {"type": kind, "status": "True", "reason": None, "message": None} | fields
        before = _conditions_of(self._pod).get(kind, {})
        since = before.get("lastTransitionTime") if before.get("status") == condition["status"] else None
        generation = self._pod["metadata"].get("generation")
        return condition | {"lastTransitionTime": since or timestamp(), "observedGeneration": generation}


def closed_gates(pod: Json) -> Json:
    """What the pod's readiness gates make of its Ready condition: nothing, if all are open."""
    conditions = _conditions_of(pod)
    messages = [
        f'the status of pod readiness gate "{gate}" is not "True", but {conditions[gate]["status"]}'
        if gate in conditions
        else f'corresponding condition of pod readiness gate "{gate}" does not exist.'
        for gate in (each["conditionType"] for each in pod["spec"].get("readinessGates", []))
        if conditions.get(gate, {}).get("status") != "True"
    ]
    return {"status": "False", "reason": "ReadinessGatesNotReady", "message": ", ".join(messages)} if messages else {}


def _conditions_of(pod: Json) -> dict[str, Json]:
    return {condition["type"]: condition for condition in pod["status"].get("conditions", [])}


def _unless(reason: str, adjective: str, names: list[str]) -> Json:
    message = f"containers with {adjective} status: [{' '.join(names)}]"
    return {"status": "False", "reason": reason, "message": message} if names else {}
