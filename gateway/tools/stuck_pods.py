"""A StatefulSet never replaces a pod that isn't ready, even once its template has been mended. So the step does."""

from gateway.health import Surroundings
from gateway.health.pods import Pod
from gateway.health.surroundings import Pods
from gateway.health.workloads import stuck_pods
from gateway.kube.lists import Selectors
from gateway.kube.reader import Reader
from gateway.model.change import Change
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj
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
        selectors = Selectors(selector_text(live["spec"]["selector"]))
        pods = await cluster.collect(PODS, target.namespace, selectors, Pod.of)
        history = await revisions(cluster, live) if any(pod.symptoms or pod.exits for pod in pods) else []
    except Failure as failure:
        if failure.code is not Code.FORBIDDEN:
            raise
        return [], [f"{_WHY}, and you may not look for one. If a pod is broken, someone must delete it afterwards."]
    wanted = template_of({"spec": {"template": template}})
    revision = next((revision_label(each.source) for each in reversed(history) if each.template == wanted), "")
    if not (stuck := stuck_pods(live, revision, Surroundings(Pods(pods)))):
        return [], []
    if not (await cluster.review({"verb": "delete", "resource": "pods", "namespace": target.namespace})).get("allowed"):
        names = some(pod.name for pod in stuck)
        return [], [f"{_WHY}, and you may not delete pods. It stays broken until someone deletes {names}."]
    return [_removal(cluster.target(PODS, pod.namespace, pod.name), pod.uid) for pod in stuck], []


def _removal(pod: Target, uid: str) -> Change:
    change = deleting(pod, warnings=[f"{_WHY}, so this step deletes it. It comes back from the new template."])
    return change.replace(body=change.body | {"preconditions": {"uid": uid}})
