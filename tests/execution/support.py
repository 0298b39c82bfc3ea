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


@dataclass
class Rig:
    gateway: object
    agent: object
    approver: object
    proxy: object
    cluster: object
    namespace: str

    async def approved(self, *steps):
        plan = await self.agent.propose(*steps)
        await self.approver.approve(plan)
        return plan

    async def carry_out(self, *steps):
        return await self.agent.carry_out(self.approver, *steps)

    async def applying(self, plan):
        """The task that waits for the plan's end."""
        return asyncio.create_task(self.agent.apply(plan))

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

    def written(self):
        """The name in each write that the gateway has sent to the namespace."""
        sent = (seen.path for seen in self.proxy.writes if f"/namespaces/{self.namespace}/" in seen.path)
        return [path.removesuffix("/eviction").rpartition("/")[2] for path in sent]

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
