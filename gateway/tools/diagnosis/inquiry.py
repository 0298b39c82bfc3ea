"""Reads what a diagnosis needs, in two rounds of requests. A part that can't be read is skipped, and named."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from gateway.health import Cause, Health, State, Surroundings, judge
from gateway.health.pods import Pod
from gateway.health.services import NO_PODS, nearest_labels
from gateway.health.surroundings import Events, Pods, pod_selector
from gateway.health.verdict import STARTING, with_log
from gateway.kube.lists import Selectors
from gateway.kube.reader import Reader
from gateway.kube.together import AT_ONCE, together
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.events import Event
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.kubernetes.resources import (
    AUTOSCALERS,
    CLAIMS,
    EVENTS,
    JOBS,
    NODES,
    PODS,
    SECRETS,
    SERVICES,
    WORKLOADS,
)
from gateway.model.kubernetes.selectors import selector_text
from gateway.model.kubernetes.workloads import condition, images, pod_spec
from gateway.model.target import Resource
from gateway.tools.diagnosis import references
from gateway.tools.diagnosis.report import report
from gateway.tools.logs import log_behind
from gateway.tools.revisions import Revision, revisions

T = TypeVar("T")

KINDS = WORKLOADS | {resource.kind: resource for resource in (PODS, JOBS, SERVICES)}

_MAX_PODS = 5000
_MAX_REFERENCES = 100
_MAX_CLAIMS = 5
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
        selected, warnings, scaling = await asyncio.gather(
            self._part("pods", self._pods()),
            self._part("events", self._cluster.collect(EVENTS, self._namespace, selectors, Event.of)),
            self._part("autoscalers", self._autoscalers()),
        )
        around = Surroundings(selected, Events(warnings or ()))
        pods, health = around.pods_of(self._subject), judge(self._subject, around)
        ill = [pod for pod in pods or () if pod.symptoms or pod.exits] if health.causes else []
        owner = (
            (self._kind, self._name)
            if self._kind in WORKLOADS
            else next((pod.owners[-1] for pod in ill if pod.owners), None)
        )
        unmet, labels, history, log, dead = await asyncio.gather(
            self._references(ill, health.causes),
            self._part("pod labels", self._nearest_labels(health.causes)),
            self._part("revisions", self._history(owner)),
            self._part("log", self._log(health.causes)),
            self._part("nodes", self._dead_nodes({pod.node for pod in pods or () if pod.node and not pod.ended})),
        )
        if dead:
            health = judge(self._subject, replace(around, dead_nodes=dead))
        own = [replace(each, details={"podLabels": labels}) if each.name == NO_PODS else each for each in health.causes]
        found = [*unmet, *(each for each in own if each.name != STARTING), *(scaling or ())]

        uids = {self._subject["metadata"]["uid"], *(pod.uid for pod in ill)}
        claims = {f"{CLAIMS.kind}/{claim}" for pod in ill for claim in pod.claims}
        related = [event for event in warnings or () if event.subject_uid in uids or event.subject in claims]
        spec = pod_spec(self._subject)
        facts = {
            "state": health.summary,
            "pods": None if pods is None else f"{sum(pod.ready for pod in pods)} of {len(pods)} ready",
            "starting": next((str(each) for each in own if each.name == STARTING), None),
            "workload": "/".join(owner) if owner and self._kind not in WORKLOADS else None,
            "images": images(spec) if spec else None,
            **(history or {}),
            "skipped": self._skipped,
        }
        healthy = False if found else self._healthy(health)
        return report(healthy, [each.fields() for each in found], facts, sorted(related, reverse=True), log)

    def _healthy(self, health: Health) -> bool | None:
        """A Job that is still at work has not completed, yet nothing is wrong with it."""
        working = self._kind == "Job" and health.state is State.NOT_YET and dig(self._subject, "status", "active")
        return None if health.state is State.UNKNOWN else health.state is State.WELL or bool(working)

    async def _part(self, what: str, reading: Awaitable[T]) -> T | None:
        try:
            async with asyncio.timeout(_PATIENCE):
                return await reading
        except Failure as failure:
            self._skipped.setdefault(what, failure.code)
        except TimeoutError:
            self._skipped.setdefault(what, Code.TIMEOUT)
        return None

    async def _pods(self) -> Pods:
        if not (selector := pod_selector(self._subject)):
            return Pods(())
        selectors = Selectors(selector_text(selector))
        pods = await self._cluster.collect(PODS, self._namespace, selectors, Pod.of, at_most=_MAX_PODS)
        if len(pods) == _MAX_PODS:
            self._skipped[f"pods after the first {_MAX_PODS}"] = Code.TOO_LARGE
        return Pods(pods, complete=len(pods) < _MAX_PODS)

    async def _autoscalers(self) -> list[Cause]:
        def causes(autoscaler: Obj) -> Sequence[Cause]:
            target = autoscaler["spec"]["scaleTargetRef"]
            return judge(autoscaler, Surroundings()).causes if (target["kind"], target["name"]) == subject else ()

        if (subject := (self._kind, self._name))[0] not in ("Deployment", "StatefulSet"):
            return []
        found = await self._cluster.collect(AUTOSCALERS, self._namespace, Selectors(), causes)
        return [cause for each in found for cause in each]

    async def _dead_nodes(self, names: set[str]) -> set[str]:
        def dead(node: Obj | None) -> str:
            return node["metadata"]["name"] if node and condition(node, "Ready").get("status") != "True" else ""

        if len(names) > AT_ONCE:
            return names.intersection(await self._cluster.collect(NODES, None, Selectors(), dead))
        nodes = await together(partial(self._cluster.find, self._cluster.target(NODES, None, name)) for name in names)
        return names.intersection(map(dead, nodes))

    async def _references(self, ill: list[Pod], symptoms: Sequence[Cause]) -> list[Cause]:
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
        if any(symptom.name == "ImagePullBackOff" for symptom in symptoms):
            for secret in dig(spec, "imagePullSecrets") or ():
                needed.setdefault((SECRETS, secret.get("name", "")), set())
        if len(needed) > _MAX_REFERENCES:
            self._skipped[f"references after the first {_MAX_REFERENCES}"] = Code.TOO_LARGE

        async def check(resource: Resource, name: str) -> Sequence[Cause]:
            checking = references.unmet(self._cluster, self._namespace, resource, name, needed[resource, name])
            return await self._part(resource.plural, checking) or ()

        checks = (partial(check, *key) for key in list(needed)[:_MAX_REFERENCES])
        return [cause for each in await self._part("references", together(checks)) or () for cause in each]

    async def _nearest_labels(self, causes: Sequence[Cause]) -> list[str]:
        if all(each.name != NO_PODS for each in causes):
            return []
        others = await self._cluster.objects(PODS, self._namespace, metadata_only=True, at_most=500)
        return nearest_labels(self._subject, (pod["metadata"].get("labels") or {} for pod in others))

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

    async def _log(self, causes: Sequence[Cause]) -> Obj | None:
        if not (cause := with_log(causes)):
            return None
        tail = await log_behind(self._cluster, self._namespace, cause)
        return {"pod": cause.pod, "container": cause.container, "tail": tail}


def _summary(revision: Revision) -> Obj:
    return {"revision": revision.number, "images": images(revision.template.get("spec", {}))}
