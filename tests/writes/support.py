"""Objects and steps that the tests of the write tools share."""

import secrets

from tests.harness.cluster import daemonset, deployment, eventually, statefulset
from tests.harness.custom import crd, instance
from tests.harness.steps import step

WORKLOADS = {"Deployment": deployment, "StatefulSet": statefulset, "DaemonSet": daemonset}
CAUSE = "kubernetes.io/change-cause"


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


def thing(api_version, kind, name, namespace=None, **content):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}


def with_metadata(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | metadata}


def with_spec(obj, **spec):
    return obj | {"spec": obj["spec"] | spec}


def definition(group):
    """A CRD for Widgets, whose `size` defaults to 1."""
    fields = {"size": {"type": "integer", "default": 1}, "colour": {"type": "string"}}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    return crd(group, schema=schema, shortNames=["wg"])


def widget(group, name, namespace, **spec):
    return instance(group, "Widget", name, namespace, **spec)


def autoscaler(name, namespace):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 9}
    return thing("autoscaling/v2", "HorizontalPodAutoscaler", name, namespace, spec=spec)


async def add_budget(cluster, app, namespace, *, healthy, allowed):
    """Waits until the budget's controller has counted the pods."""
    spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": healthy - allowed}
    await cluster.apply(thing("policy/v1", "PodDisruptionBudget", app, namespace, spec=spec))

    async def counted():
        status = (await cluster.get("PodDisruptionBudget", app, namespace))["status"]
        return (status["currentHealthy"], status["disruptionsAllowed"]) == (healthy, allowed)

    await eventually(counted)


def rollback(namespace, name, kind="Deployment", **more):
    return step("rollback_workload", namespace=namespace, kind=kind, name=name, **more)


def sweep(namespace, resource="configmaps", group="", **more):
    return step("delete_k8s_collection", apiGroup=group, resource=resource, namespace=namespace, **more)


def evict(namespace, name, **more):
    return step("evict_pod", namespace=namespace, podName=name, **more)


def drain(node, **more):
    return step("drain_node", nodeName=node, **more)


def warnings(plan):
    return "\n".join(text for each in plan["steps"] for text in each["warnings"])


def edits(plan, index=0):
    """One step's edits to its only object: before and after, by path."""
    (change,) = plan["steps"][index]["diff"]
    return {edit["path"]: (edit.get("before"), edit.get("after")) for edit in change["edits"]}


def deferred(plan):
    changes = (change for each in plan["steps"] for change in each["diff"])
    return [change["target"].split()[0] for change in changes if change.get("rehearsed") == "at execution"]


def images(workload):
    return [container["image"] for container in workload["spec"]["template"]["spec"]["containers"]]


def names(objects):
    return sorted(obj["metadata"]["name"] for obj in objects)
