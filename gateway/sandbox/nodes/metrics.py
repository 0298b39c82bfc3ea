"""metrics.k8s.io, served behind the API server's aggregator. The figures are made up, and steady for each name."""

import re
from collections.abc import Callable
from zlib import crc32

import orjson
from aiohttp import web

from gateway.sandbox.api import Api, Json, timestamp
from gateway.sandbox.nodes.kubelet import Kubelet, RunningPod
from gateway.sandbox.nodes.machines import Machines

_GROUP, _VERSION = "metrics.k8s.io", "v1beta1"
_API_VERSION = f"{_GROUP}/{_VERSION}"
_KINDS = {"nodes": "NodeMetrics", "pods": "PodMetrics"}
_REQUIREMENT = re.compile(r"\s*(!?)\s*([\w./-]+)\s*(?:(!=|==?)\s*([\w.-]*)|\s(in|notin)\s*\(([^)]*)\))?\s*")


class Metrics:
    def __init__(self, machines: Machines, kubelet: Kubelet) -> None:
        self._machines = machines
        self._kubelet = kubelet

    def routes(self) -> list[web.RouteDef]:
        root = f"/apis/{_API_VERSION}"
        return [
            web.get(root, _resources),
            *(web.get(root + path, self._nodes) for path in ("/nodes", "/nodes/{name}")),
            *(
                web.get(root + path, self._pods)
                for path in ("/pods", "/namespaces/{namespace}/pods", "/namespaces/{namespace}/pods/{name}")
            ),
        ]

    async def register(self, api: Api, port: int) -> None:
        service = {"name": "metrics-server", "namespace": "kube-system"}
        external = {"type": "ExternalName", "externalName": "localhost"}
        await api.apply({"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": external})
        await api.apply(
            {
                "apiVersion": "apiregistration.k8s.io/v1",
                "kind": "APIService",
                "metadata": {"name": f"{_VERSION}.{_GROUP}"},
                "spec": {
                    "group": _GROUP,
                    "version": _VERSION,
                    "service": {**service, "port": port},
                    "insecureSkipTLSVerify": True,
                    "groupPriorityMinimum": 100,
                    "versionPriority": 100,
                },
            }
        )
        labels = {"rbac.authorization.k8s.io/aggregate-to-view": "true"}
        await api.apply(
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRole",
                "metadata": {"name": "system:aggregated-metrics-reader", "labels": labels},
                "rules": [{"apiGroups": [_GROUP], "resources": list(_KINDS), "verbs": ["get", "list"]}],
            }
        )

    async def _nodes(self, request: web.Request) -> web.Response:
        wanted = _filter(request)
        items = [
            {"metadata": {"name": name, "labels": labels}, "usage": _usage(name, scale=16)}
            for name, labels in sorted(self._machines.labels.items())
            if wanted("", name, labels)
        ]
        return _answer(request, "nodes", items)

    async def _pods(self, request: web.Request) -> web.Response:
        wanted, running = _filter(request), self._kubelet.running
        keys = sorted(key for key, pod in running.items() if wanted(*key, pod.labels))
        return _answer(request, "pods", [_pod_metrics(running[key]) for key in keys])


async def _resources(_: web.Request) -> web.Response:
    resources = [
        {"name": name, "singularName": "", "kind": kind, "namespaced": name == "pods", "verbs": ["get", "list"]}
        for name, kind in _KINDS.items()
    ]
    return _json({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": _API_VERSION, "resources": resources})


def _pod_metrics(pod: RunningPod) -> Json:
    chosen = dict(zip(("cpu", "memory"), pod.usage.split(), strict=False))
    return {
        "metadata": {"name": pod.name, "namespace": pod.namespace, "labels": pod.labels},
        "containers": [{"name": name, "usage": _usage(pod.name + name) | chosen} for name in pod.containers],
    }


def _usage(name: str, scale: int = 1) -> dict[str, str]:
    seed = crc32(name.encode())
    millicores, mebibytes = (seed % 90 + 5) * scale, (seed % 47 + 16) * scale
    cpu = (f"{millicores * 10**6 + 137}n", f"{millicores * 1000 + 42}u", f"{millicores}m")
    memory = (f"{mebibytes * 1024 + 12}Ki", f"{mebibytes}Mi", f"{mebibytes}M", f"{mebibytes * 2**20 + 1}")
    return {"cpu": cpu[seed // 100 % len(cpu)], "memory": memory[seed // 1000 % len(memory)]}


def _filter(request: web.Request) -> Callable[[str, str, dict[str, str]], bool]:
    by_label, by_field = (_selector(request.query.get(key, "")) for key in ("labelSelector", "fieldSelector"))
    path = request.match_info
    return lambda namespace, name, labels: (
        path.get("namespace", namespace) == namespace
        and path.get("name", name) == name
        and by_label(labels)
        and by_field({"metadata.namespace": namespace, "metadata.name": name})
    )


def _selector(text: str) -> Callable[[dict[str, str]], bool]:
    requirements = []
    for part in re.split(r",(?![^(]*\))", text) if text else []:
        if not (match := _REQUIREMENT.fullmatch(part)):
            body = _status(400, "BadRequest", f"unable to parse requirement: {part!r}")
            raise web.HTTPBadRequest(text=orjson.dumps(body).decode(), content_type="application/json")
        absent, key, equality, value, membership, members = match.groups()
        values = {value} if equality else {member.strip() for member in members.split(",")} if membership else None
        requirements.append((key, values, bool(absent) or equality == "!=" or membership == "notin"))
    return lambda labels: all(
        (key in labels if values is None else labels.get(key) in values) != negated
        for key, values, negated in requirements
    )


def _answer(request: web.Request, resource: str, items: list[Json]) -> web.Response:
    sample = {"timestamp": timestamp(), "window": "15s"}
    items, kind = [item | sample for item in items], _KINDS[resource]
    name = request.match_info.get("name")
    if name is None:
        return _json({"kind": f"{kind}List", "apiVersion": _API_VERSION, "metadata": {}, "items": items})
    if not items:
        return _json(_status(404, "NotFound", f'{kind.lower()}.{_GROUP} "{name}" not found'), 404)
    return _json({"kind": kind, "apiVersion": _API_VERSION, **items[0]})


def _status(code: int, reason: str, message: str) -> Json:
    outcome = {"status": "Failure", "reason": reason, "message": message, "code": code}
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, **outcome}


def _json(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")
