"""A StatefulSet never replaces a pod that isn't ready, even once its template has been mended."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from gateway.health import Surroundings
from gateway.health.pods import Pod
from gateway.health.surroundings import Pods
from gateway.health.workloads import stuck_pods
from gateway.kube.lists import Selectors
from gateway.kube.reader import Reader
from gateway.kube.together import together
from gateway.model.change import Change, Rehearsal
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj, dig, uid_of
from gateway.model.kubernetes.resources import PODS, STATEFUL_SETS
from gateway.model.kubernetes.selectors import selector_text
from gateway.model.kubernetes.workloads import revision_label, template_of
from gateway.model.target import Target
from gateway.model.text import some
from gateway.operations.delete import deleting
from gateway.tools.revisions import revisions

_WHY = "A StatefulSet does not replace a pod that isn't ready"


async def stuck_pod_removals(
    cluster: Reader, target: Target, live: Obj, template: Obj
) -> tuple[list[Change], list[str]]:
    """The deletes to follow a change that gives a workload this template, and warnings for those that it can't make.

    The workload may have the template already. Each delete names its pod's UID, so it spares a successor.
    """
    if target.resource != STATEFUL_SETS:
        return [], []
    try:
        stuck = await _stuck(cluster, live, template)
    except Failure as failure:
        if failure.code is not Code.FORBIDDEN:
            raise
        return [], [f"{_WHY}, and you may not look for one. If a pod is broken, someone must delete it afterwards."]
    if not stuck:
        return [], []
    if not (await cluster.review({"verb": "delete", "resource": "pods", "namespace": target.namespace})).get("allowed"):
        names = some(pod.name for pod in stuck)
        return [], [f"{_WHY}, and you may not delete pods. It stays broken until someone deletes {names}."]
    return [_removal(cluster.target(PODS, pod.namespace, pod.name), pod.uid) for pod in stuck], []


async def with_stuck_pod_warnings(cluster: Reader, step: Sequence[Rehearsal]) -> list[Rehearsal]:
    """Warn where a step gives a StatefulSet a new template, and leaves its broken pods."""
    removed = {uid_of(each.effect.before) for each in step if each.effect.after is None}

    async def warned(change: Rehearsal) -> Rehearsal:
        with suppress(Failure):
            stuck = await _stuck(cluster, change.effect.before or {}, dig(change.effect.after, "spec", "template"))
            if names := some(pod.name for pod in stuck if pod.uid not in removed):
                advice = f"Unless it mends itself, add a step that deletes {names}, and put `waitSeconds` on that one."
                return change.replace(warnings=(*change.warnings, f"{_WHY}, so this rollout won't start. {advice}"))
        return change

    found = {each.ref: each for each in await together(partial(warned, each) for each in step if _may_stick(each))}
    return [found.get(each.ref, each) for each in step]


def _may_stick(change: Rehearsal) -> bool:
    before, after = change.effect.before, change.effect.after
    if change.target.resource != STATEFUL_SETS or not (change.existed and after):
        return False
    unready = (dig(before, "status", "readyReplicas") or 0) < (dig(before, "status", "replicas") or 0)
    told = any(_WHY in text for text in change.warnings)
    return unready and not told and dig(before, "spec", "template") != dig(after, "spec", "template")


async def _stuck(cluster: Reader, live: Obj, template: Obj) -> list[Pod]:
    selectors = Selectors(selector_text(live["spec"]["selector"]))
    pods = await cluster.collect(PODS, live["metadata"]["namespace"], selectors, Pod.of)
    history = await revisions(cluster, live) if any(pod.symptoms or pod.exits for pod in pods) else []
    wanted = template_of({"spec": {"template": template}})
    revision = next((revision_label(each.source) for each in reversed(history) if each.template == wanted), "")
    return stuck_pods(live, revision, Surroundings(Pods(pods)))


def _removal(pod: Target, uid: str) -> Change:
    change = deleting(pod, warnings=[f"{_WHY}, so this step deletes it. It comes back from the new template."])
    return change.replace(body=change.body | {"preconditions": {"uid": uid}})
