"""From what was read to the causes. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.kubernetes.workloads import condition, rollout
from gateway.tools.diagnosis.symptoms import CRASHES, Patient
from gateway.tools.events import Event

_VAGUE = ("NotReady", "Pending")


def selector_of(subject: Obj) -> Obj | None:
    """Kubernetes ignores that of an ExternalName Service."""
    return None if subject["spec"].get("type") == "ExternalName" else subject["spec"].get("selector")


def state_of(subject: Obj, pods: list[Patient] | None) -> tuple[bool, str]:
    """Whether it has settled as it should, and in what words."""
    match subject["kind"]:
        case "Pod":
            return True, dig(subject, "status", "phase") or "Pending"
        case "Job":
            for kind in ("Failed", "Complete", "Suspended"):
                if (found := condition(subject, kind)).get("status") == "True":
                    return kind == "Complete", ": ".join(filter(None, (kind, found.get("message"))))
            active = dig(subject, "status", "active") or 0
            return active > 0, f"{active} pods are active"
        case "Service":
            if subject["spec"].get("type") == "ExternalName":
                return True, f"it is only another name for {subject['spec']['externalName']}, which was not checked"
            if not selector_of(subject):
                return True, "it has no selector, so Kubernetes does not choose its endpoints: see list_endpoints"
            if pods is None:
                return True, "unknown"
            ready = sum(pod.ready for pod in pods)
            return ready > 0, f"{ready} of the {len(pods)} pods that it selects are ready"
    done, _, message = rollout(subject)
    if done and dig(subject, "status", "desiredNumberScheduled") == 0:
        return True, "it runs on no node: none fits its node selector, affinity and tolerations"
    return done, "scaled to zero" if done and subject["spec"].get("replicas") == 0 else message


def of_pods(pods: list[Patient], warnings: list[Event]) -> list[Obj]:
    """One for each symptom, container and image, with the pod that showed it last. `warnings` are newest first."""
    probe_failures = {event.subject_uid: event for event in reversed(warnings) if event.reason == "Unhealthy"}
    groups: dict[tuple[str, ...], list[tuple[Patient, Obj]]] = defaultdict(list)
    for pod in pods:
        for symptom in pod.symptoms:
            groups[symptom["cause"], symptom.get("container", ""), symptom.get("image", "")].append((pod, symptom))
    causes = []
    for members in sorted(groups.values(), key=lambda members: (members[0][1]["cause"] in _VAGUE, -len(members))):
        pod, symptom = max(members, key=lambda member: (member[1].get("at") or "", member[0].uid in probe_failures))
        cause: Obj = symptom | {"pods": len(members), "pod": pod.name}
        if "container" in cause and (failure := probe_failures.get(pod.uid)):
            causes += _with_probe(cause, failure, pod.probes[cause["container"]])
        else:
            causes.append(cause)
    return causes


def _with_probe(cause: Obj, failure: Event, probes: Obj) -> list[Obj]:
    """A readiness probe that fails explains an unready container; the other two explain one that was killed."""
    probe = failure.message.partition(" ")[0].lower() + "Probe"
    explained = {"cause": "ProbeFailing", "message": failure.message, probe: probes.get(probe)}
    if cause["cause"] == "NotReady":
        return [cause | explained]
    if cause["cause"] in CRASHES and cause["cause"] != "OOMKilled" and probe in probes and probe != "readinessProbe":
        return [explained | {"container": cause["container"]}, cause]
    return [cause]


def of_creation(subject: Obj, warnings: list[Event], pod_count: int) -> Iterator[Obj]:
    """Why the controller can't make its pods. Its events stay for an hour after the cause has gone."""
    message = condition(subject, "ReplicaFailure").get("message")
    wanted = dig(subject, "status", "desiredNumberScheduled") or subject["spec"].get("replicas", 1)
    if not message and subject["kind"] != "Deployment" and pod_count < wanted:
        failures = (event for event in warnings if event.reason == "FailedCreate")
        message = next((event.message for event in failures if event.subject_uid == subject["metadata"]["uid"]), None)
    if message:
        yield {"cause": "QuotaExceeded" if "exceeded quota" in message else "FailedCreate", "message": message}


def of_selector(selector: dict[str, str], labels: list[dict[str, str]]) -> Obj:
    """For a Service that selects nothing: what the namespace's pods have under the selector's keys."""
    seen = Counter(",".join(f"{key}={own[key]}" for key in selector if key in own) for own in labels)
    seen.pop("", None)
    wanted = ",".join(f"{key}={value}" for key, value in selector.items())
    nearest = get_close_matches(wanted, seen, n=5, cutoff=0)
    return {
        "cause": "SelectorMatchesNothing",
        "message": f"no running pod has the labels {wanted}",
        "podLabels": nearest,
    }


def of_ports(service: Obj, pods: list[Patient]) -> Iterator[Obj]:
    names = {name for pod in pods for name in pod.port_names if name}
    for port in service["spec"].get("ports") or ():
        if isinstance(target := port.get("targetPort"), str) and target not in names:
            yield {"cause": "UnknownTargetPort", "message": f"no pod has a port named {target}", "ports": sorted(names)}
