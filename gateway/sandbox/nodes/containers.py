"""The status and Warning events that a kubelet would report for one container. No I/O."""

from dataclasses import dataclass
from hashlib import sha256

from gateway.sandbox.api import Json, timestamp
from gateway.sandbox.nodes.conventions import Symptom, symptom_of

RESTARTS = 5


@dataclass(frozen=True)
class WarningEvent:
    reason: str
    message: str
    field_path: str = ""


class Container:
    """`group` is `containers` or `initContainers`."""

    def __init__(self, pod: Json, spec: Json, group: str) -> None:
        self.warnings: list[WarningEvent] = []
        self.name, self.is_init = spec["name"], group == "initContainers"
        self.is_sidecar = self.is_init and spec.get("restartPolicy") == "Always"
        self._pod, self._spec, self._group = pod, spec, group
        reported = pod["status"].get("initContainerStatuses" if self.is_init else "containerStatuses", [])
        before: Json = next((status for status in reported if status["name"] == self.name), {})
        self.status = {"name": self.name, "image": spec["image"], "imageID": "", "restartCount": 0} | before
        if not before:
            self._waits("PodInitializing" if "initContainers" in pod["spec"] else "ContainerCreating")

    @property
    def exit_code(self) -> int | None:
        """None unless it has ended for good."""
        code: int | None = self.status["state"].get("terminated", {}).get("exitCode")
        return None if code and self._restarts and "deletionTimestamp" not in self._pod["metadata"] else code

    @property
    def lets_the_next_start(self) -> bool:
        return bool(self.status.get("started")) if self.is_sidecar else self.exit_code == 0

    def start(self, environment_problem: str | None) -> None:
        image, symptom = self._spec["image"], symptom_of(self._pod, self._spec)
        if self.status["image"] != image and "containerID" in self.status:
            self.stop()
            last = self.status["state"] if "terminated" in self.status["state"] else self.status["lastState"]
            self.status |= {"lastState": last, "restartCount": self.status["restartCount"] + 1}
        self.status["image"] = image
        if symptom is Symptom.MISSING:
            error = f'failed to pull and unpack image "{image}": failed to resolve reference "{image}": not found'
            self._warn("Failed", f'Failed to pull image "{image}": {error}')
            self._warn("Failed", "Error: ErrImagePull")
            self._warn("Failed", "Error: ImagePullBackOff")
            self._waits("ImagePullBackOff", f'Back-off pulling image "{image}": ErrImagePull: {error}')
        elif environment_problem:
            self._warn("Failed", f"Error: {environment_problem}")
            self._waits("CreateContainerConfigError", environment_problem)
        else:
            self.status["imageID"] = f"sha256:{sha256(image.encode()).hexdigest()}"
            self.status["containerID"] = self._id(image)
            self._run(symptom)

    def stop(self) -> None:
        if "running" in self.status["state"]:
            self._enters(self._ended(0, "Completed"))

    def _run(self, symptom: Symptom | None) -> None:
        in_job = any(owner["kind"] == "Job" for owner in self._pod["metadata"].get("ownerReferences", []))
        if symptom in (Symptom.CRASH, Symptom.OOM, Symptom.EXITED):
            self._crash(symptom)
        elif symptom is not Symptom.UNREADY and not self.is_sidecar and (self.is_init or in_job):
            self._enters(self._ended(0, "Completed"), ready=self.is_init)
        else:
            if symptom is Symptom.UNREADY:
                self._warn("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503")
            running = self.status["state"].get("running", {"startedAt": timestamp()})
            self._enters({"running": running}, ready=symptom is not Symptom.UNREADY)

    def _crash(self, symptom: Symptom) -> None:
        end = self._ended(137, "OOMKilled") if symptom is Symptom.OOM else self._ended(1, "Error")
        self._enters(end)
        if not self._restarts:
            return
        metadata = self._pod["metadata"]
        pod = f"{metadata['name']}_{metadata['namespace']}({metadata['uid']})"
        self._warn("BackOff", f"Back-off restarting failed container {self.name} in pod {pod}")
        if symptom is Symptom.EXITED:
            end = {"terminated": end["terminated"] | {"containerID": self._id("removed")}}
        else:
            self._waits("CrashLoopBackOff", f"back-off 2m40s restarting failed container={self.name} pod={pod}")
        self.status |= {"lastState": end, "restartCount": max(RESTARTS, self.status["restartCount"])}

    @property
    def _restarts(self) -> bool:
        return self.is_sidecar or self._pod["spec"]["restartPolicy"] != "Never"

    def _id(self, run: str) -> str:
        return f"sandbox://{sha256((self._pod['metadata']['uid'] + self.name + run).encode()).hexdigest()}"

    def _ended(self, code: int, reason: str) -> Json:
        times = {"startedAt": timestamp(), "finishedAt": timestamp()} | self.status["state"].get("running", {})
        return {
            "terminated": {"exitCode": code, "reason": reason, "containerID": self.status.get("containerID"), **times}
        }

    def _waits(self, reason: str, message: str | None = None) -> None:
        self._enters({"waiting": {"reason": reason, "message": message}})

    def _enters(self, state: Json, *, ready: bool = False) -> None:
        self.status |= {"state": state, "ready": ready, "started": "running" in state}

    def _warn(self, reason: str, message: str) -> None:
        self.warnings.append(WarningEvent(reason, message, f"spec.{self._group}{{{self.name}}}"))
