"""Reads what a diagnosis needs, in two rounds of requests. A part that can't be read is skipped, and named."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import TypeVar

from gateway.kube.lists import Selectors
from gateway.kube.reader import Reader
from gateway.kube.together import together
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.kubernetes.resources import CLAIMS, EVENTS, JOBS, PODS, SECRETS, SERVICES, WORKLOADS
from gateway.model.kubernetes.selectors import selector_text
from gateway.model.kubernetes.workloads import images, pod_spec
from gateway.model.target import Resource
from gateway.tools.diagnosis import causes, references
from gateway.tools.diagnosis.report import report
from gateway.tools.diagnosis.symptoms import CRASHES, Patient
from gateway.tools.events import Event
from gateway.tools.logs import tail
from gateway.tools.revisions import Revision, revisions

T = TypeVar("T")

KINDS = WORKLOADS | {resource.kind: resource for resource in (PODS, JOBS, SERVICES)}

_MAX_PODS = 5000
_MAX_REFERENCES = 100
_MAX_CLAIMS = 5
_LOG_LINES = 30
_PATIENCE = 15
"""Seconds for each part, so that a dead node's log doesn't cost the whole answer."""


async def diagnose(cluster: Reader, subject: Obj) -> Obj:
    return await _Inquiry(cluster, subject).run()


class _Inquiry:
    def __init__(self, cluster: Reader, subject: Obj) -> None:
        self._cluster, self._subject = cluster, subject
        self._kind, self._name = subject["kind"], subject["metadata"]["name"]
        self._namespace = subject["metadata"]["namespace"]
        self._skipped: dict[str, str] = {}

    async def run(self) -> Obj:
        selectors = Selectors(field="type=Warning")
        pods, warnings = await asyncio.gather(
            self._part("pods", self._pods()),
            self._part("events", self._cluster.collect(EVENTS, self._namespace, selectors, Event.of)),
        )
        warnings = sorted(warnings or (), reverse=True)
        settled, state = causes.state_of(self._subject, pods)
        # Pods that ended stay around, and say nothing about a controller that has done its work since.
        ill = [pod for pod in pods or () if pod.symptoms and not (pod.ended and settled and self._kind != "Pod")]
        symptoms = causes.of_pods(ill, warnings)
        owner = (self._kind, self._name) if self._kind in WORKLOADS else next((pod.owner for pod in ill), None)
        unmet, service, history, log = await asyncio.gather(
            self._references(ill, symptoms),
            self._part("pod labels", self._service(pods)),
            self._part("revisions", self._history(owner)),
            self._part("log", self._log(symptoms)),
        )
        running = sum(not pod.ended for pod in pods or ())
        creation = () if settled else causes.of_creation(self._subject, warnings, running)
        found = [*unmet, *creation, *(service or ()), *symptoms]
        healthy = settled and not found

        uids = {self._subject["metadata"]["uid"], *(pod.uid for pod in ill)}
        claims = {f"{CLAIMS.kind}/{claim}" for pod in ill for claim in pod.claims}
        related = [event for event in warnings if event.subject_uid in uids or event.subject in claims]
        spec = pod_spec(self._subject)
        facts = {
            "state": state,
            "pods": None if pods is None else f"{sum(pod.ready for pod in pods)} of {len(pods)} ready",
            "workload": "/".join(owner) if owner and self._kind not in WORKLOADS else None,
            "images": images(spec) if spec else None,
            **(history or {}),
            "skipped": self._skipped,
        }
        unknown = healthy and pods is None and self._kind == "Service"
        return report(None if unknown else healthy, found, facts, related, log)

    async def _part(self, what: str, reading: Awaitable[T]) -> T | None:
        try:
            async with asyncio.timeout(_PATIENCE):
                return await reading
        except Failure as failure:
            self._skipped.setdefault(what, failure.code)
        except TimeoutError:
            self._skipped.setdefault(what, Code.TIMEOUT)
        return None

    async def _pods(self) -> list[Patient]:
        if self._kind == "Pod":
            return [Patient.of(self._subject)]
        if not (selector := causes.selector_of(self._subject)):
            return []
        selectors = Selectors(selector_text({"matchLabels": selector} if self._kind == "Service" else selector))
        pods = await self._cluster.collect(PODS, self._namespace, selectors, Patient.of, at_most=_MAX_PODS)
        if len(pods) == _MAX_PODS:
            self._skipped[f"pods after the first {_MAX_PODS}"] = Code.TOO_LARGE
        if self._kind == "Service":
            return [pod for pod in pods if not pod.ended]
        return [pod for pod in pods if pod.owner == (self._kind, self._name)]

    async def _references(self, ill: list[Patient], symptoms: list[Obj]) -> list[Obj]:
        spec = pod_spec(self._subject)
        if spec is None and ill:
            example = await self._part(
                "pods", self._cluster.find(self._cluster.target(PODS, self._namespace, ill[0].name))
            )
            spec = pod_spec(example)
        needed = references.needs(spec or {})
        for claim in [claim for pod in ill for claim in pod.claims][:_MAX_CLAIMS]:
            needed[CLAIMS, claim] = set()
        # A kubelet goes on without a pull secret that is missing, so that matters only once a pull fails.
        if any(symptom["cause"] == "ImagePullBackOff" for symptom in symptoms):
            for secret in dig(spec, "imagePullSecrets") or ():
                needed.setdefault((SECRETS, secret.get("name", "")), set())
        if len(needed) > _MAX_REFERENCES:
            self._skipped[f"references after the first {_MAX_REFERENCES}"] = Code.TOO_LARGE

        async def check(resource: Resource, name: str) -> Obj | None:
            checking = references.unmet(self._cluster, self._namespace, resource, name, needed[resource, name])
            return await self._part(resource.plural, checking)

        checks = (partial(check, *key) for key in list(needed)[:_MAX_REFERENCES])
        return list(filter(None, await self._part("references", together(checks)) or ()))

    async def _service(self, pods: list[Patient] | None) -> list[Obj]:
        if self._kind != "Service" or pods is None or not (selector := causes.selector_of(self._subject)):
            return []
        if pods:
            return list(causes.of_ports(self._subject, pods))
        others = await self._cluster.objects(PODS, self._namespace, metadata_only=True, at_most=500)
        return [causes.of_selector(selector, [pod["metadata"].get("labels") or {} for pod in others])]

    async def _history(self, owner: tuple[str, str] | None) -> Obj:
        """The revision that a rollback would restore, and if that has today's images, the last that had others."""
        if not owner or owner[0] not in WORKLOADS:
            return {}
        workload: Obj | None = self._subject
        if self._kind not in WORKLOADS:
            workload = await self._cluster.find(self._cluster.target(WORKLOADS[owner[0]], self._namespace, owner[1]))
        if workload is None:
            return {}
        history = (await revisions(self._cluster, workload))[::-1]
        earlier = [_summary(revision) for revision in history if not revision.current]
        today = images(pod_spec(workload) or {})
        different = next((summary for summary in earlier if summary["images"] != today), None)
        return {
            "revision": next((revision.number for revision in history if revision.current), None),
            "previous": earlier[0] if earlier else None,
            "lastWithOtherImages": different if different and different is not earlier[0] else None,
        }

    async def _log(self, symptoms: list[Obj]) -> Obj | None:
        if not (crash := next((symptom for symptom in symptoms if symptom["cause"] in CRASHES), None)):
            return None
        pod = self._cluster.target(PODS, self._namespace, crash["pod"])
        log = await tail(
            self._cluster, pod, crash["container"], _LOG_LINES, {"previous": str(crash["previous"]).lower()}
        )
        return {"pod": crash["pod"], "container": crash["container"], "tail": log.text}


def _summary(revision: Revision) -> Obj:
    return {"revision": revision.number, "images": images(revision.template.get("spec", {}))}
