import asyncio
import base64
import json
import secrets
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from gateway.children import free_port
from tests.harness.cluster import configmap, eventually
from tests.harness.custom import crd, instance
from tests.harness.servers import http_server, server_tls
from tests.harness.steps import patch

CONTAINERS = "/spec/template/spec/containers"
BATCH = 16


@dataclass
class Rig:
    gateway: object
    agent: object
    approver: object
    proxy: object
    cluster: object
    namespace: str

    async def approved(self, *steps, **terms):
        plan = await self.agent.propose(*steps, **terms)
        await self.approver.approve(plan)
        return plan

    async def carry_out(self, *steps):
        return await self.agent.carry_out(self.approver, *steps)

    async def applying(self, plan):
        """The task that waits for the plan's end."""
        return asyncio.create_task(self.agent.apply(plan))

    async def canceling(self, plan):
        """The call answers once the plan has stopped, so this returns its task as soon as the request is stored."""
        task = asyncio.create_task(self.agent.call("cancel_plan", planId=plan["planId"]))
        await eventually(lambda: self.gateway.audit(plan_id=plan["planId"], event="stop_requested"))
        return task

    async def undo(self, plan):
        undo = await self.agent.call("undo_plan", planId=plan["planId"])
        assert undo["status"] == "PENDING"
        await self.approver.approve(undo)
        result = await self.agent.apply(undo)
        assert result["status"] == "APPLIED", result
        return undo

    def at_write(self, effect, name, **conditions):
        """A fault of the proxy, on the real write to the object of this name."""
        return self.at_request(effect, name, dry_run=False, **conditions)

    def at_request(self, effect, name, **conditions):
        def meant(seen):
            return seen.method != "GET" and name in seen.path.split("/")[5:]

        return getattr(self.proxy, effect)(None, f"/namespaces/{self.namespace}/", when=meant, **conditions)

    def at_writes(self, effect, names=None, *, dry_run=False, **conditions):
        """A fault on every write in the namespace, or on those to the objects of these names."""

        def meant(seen):
            return seen.method != "GET" and (names is None or name_in(seen) in names)

        conditions = {"dry_run": dry_run, "when": meant, "times": None} | conditions
        return getattr(self.proxy, effect)(None, f"/namespaces/{self.namespace}/", **conditions)

    def written(self):
        """The name in each write that the gateway has sent to the namespace."""
        return [name_in(seen) for seen in self.proxy.writes if f"/namespaces/{self.namespace}/" in seen.path]

    async def stays(self, obj):
        """Whether it is there, and not on its way out."""
        live = await self.get(obj)
        return live is not None and "deletionTimestamp" not in live["metadata"]

    async def get(self, obj):
        return await self.cluster.get(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))

    async def edit(self, obj, change, **options):
        """As someone else."""
        name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
        return await self.cluster.patch(obj["kind"], name, namespace, change, manager="kubectl-edit", **options)

    async def remove(self, obj, *, wait=True):
        await self.cluster.delete(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"), wait=wait)

    async def values(self, maps):
        return [(live := await self.get(each)) and live["data"]["value"] for each in maps]

    async def outcomes(self, plan):
        return [each.status for _, each in sorted((await self.gateway.store.plans.outcomes(plan["planId"])).items())]

    async def record(self, plan):
        """Each change's status by its object's name. One that has no outcome was never sent, and reads SKIPPED."""
        plans = self.gateway.store.plans
        statuses = {ref: each.status for ref, each in (await plans.outcomes(plan["planId"])).items()}
        return {each.target.name: statuses.get(each.ref, "SKIPPED") for each in await plans.rehearsals(plan["planId"])}


def name_in(seen):
    """The name of the object that a write is for."""
    if seen.method == "POST" and not seen.path.endswith("/eviction"):
        return json.loads(seen.body).get("metadata", {}).get("name")
    return seen.path.removesuffix("/eviction").rpartition("/")[2]


def numbered(namespace, count, value, prefix="m"):
    """ConfigMaps with the label `set: prefix`, whose names sort in their order."""
    return [configmap(f"{prefix}{n:02}", namespace, labels={"set": prefix}, value=value) for n in range(count)]


def name_of(obj):
    return obj["metadata"]["name"]


def set_value(obj, value="new", **more):
    return patch(obj, {"data": {"value": value}}, **more)


def statuses(result):
    """The plan's status, and then each step's."""
    return [result["status"], *(step["status"] for step in result["steps"])]


def error_of(result):
    (error,) = (step["error"] for step in result["steps"] if step["error"])
    return error["errorCode"], error["message"]


def substance(obj):
    """What an undo must restore. It shares no code with the gateway's idea of an object's content."""
    if obj is None:
        return None
    annotations = dict(obj["metadata"].get("annotations", {}))
    annotations.pop("deployment.kubernetes.io/revision", None)
    rest = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
    return rest | {"labels": obj["metadata"].get("labels"), "annotations": annotations}


def namespace_object():
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"new-{secrets.token_hex(4)}"}}


def definition_and_instance(namespace):
    group = f"g{secrets.token_hex(4)}.example.com"
    kind = f"Widget{secrets.token_hex(3)}"
    return crd(group, kind, plural="widgets"), instance(group, kind, "first", namespace, size=1)


@asynccontextmanager
async def annotating_webhook(cluster, namespace, annotation):
    """A real mutating webhook, which sets `stamp` on ConfigMaps and Services to `await annotation(obj)`."""

    async def mutate(request):
        review = json.loads(await request.content.read())
        obj = review["request"]["object"]
        annotations = obj["metadata"].get("annotations", {}) | {"stamp": str(await annotation(obj))}
        operations = json.dumps([{"op": "add", "path": "/metadata/annotations", "value": annotations}])
        response = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(operations.encode()).decode()
        return web.json_response(review | {"response": response})

    port = free_port()
    hook = {
        "name": "stamp.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/",
            "caBundle": base64.b64encode(cluster.sandbox.ca_file.read_bytes()).decode(),
        },
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE", "UPDATE"],
                "resources": ["configmaps", "services"],
            }
        ],
    }
    kind = "MutatingWebhookConfiguration"

    async def in_force():
        return "annotations" in (await cluster.apply(configmap("probe", namespace)))["metadata"]

    configuration = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": namespace}}
    async with http_server(mutate, port=port, tls=server_tls(cluster.sandbox)):
        try:
            await cluster.apply(configuration | {"webhooks": [hook]})
            await eventually(in_force)
            yield
        finally:
            await cluster.delete(kind, namespace)
