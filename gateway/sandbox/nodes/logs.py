"""The kubelet's log endpoint, which the API server calls for `pods/log`."""

import re
import time
from collections.abc import Mapping
from datetime import datetime

from aiohttp import web

from gateway.sandbox.api import Api, Json, timestamp
from gateway.sandbox.layout import Layout
from gateway.sandbox.nodes.conventions import annotation

_CRASH = "INFO starting\nFATAL could not start: exiting with code 1\n"
_OUT_OF_MEMORY = "INFO starting\nINFO loading the cache into memory\n"


class Logs:
    def __init__(self, api: Api, layout: Layout) -> None:
        self._api = api
        self._layout = layout

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/containerLogs/{namespace}/{pod}/{container}", self._serve)]

    async def _serve(self, request: web.Request) -> web.Response:
        namespace, name, container = (request.match_info[key] for key in ("namespace", "pod", "container"))
        previous = request.query.get("previous") == "true"
        for chosen in (self._layout.pod_log(namespace, name, scope, previous) for scope in (container, None)):
            if chosen.exists():
                return _excerpt(chosen.read_bytes(), chosen.stat().st_mtime, request.query)
        pod = await self._api.find(f"/api/v1/namespaces/{namespace}/pods/{name}")
        if pod is None:
            raise web.HTTPNotFound(text=f'pod "{name}" does not exist')
        text, end = _invented_log(pod, container, previous)
        return _excerpt(text.encode(), datetime.fromisoformat(end).timestamp(), request.query)


def _invented_log(pod: Json, container: str, previous: bool) -> tuple[str, str]:
    """A container's log, and the time of its last line."""
    statuses = pod["status"].get("containerStatuses", []) + pod["status"].get("initContainerStatuses", [])
    status: Json = next((status for status in statuses if status["name"] == container), {})
    state, last = status.get("state", {}), status.get("lastState", {}).get("terminated")
    subject = f'container "{container}" in pod "{pod["metadata"]["name"]}"'
    if previous and not last:
        raise web.HTTPBadRequest(text=f"previous terminated {subject} not found")
    if previous and last and "terminated" in state:
        # A kubelet keeps one dead container, and has sent its status line before it finds the other gone.
        raise web.HTTPOk(text=f"unable to retrieve container logs for {last['containerID']}")
    run = last if previous else state.get("running") or state.get("terminated") or last
    if not run:
        reason = state.get("waiting", {}).get("reason", "ContainerCreating")
        reason = "trying and failing to pull image" if reason == "ImagePullBackOff" else reason
        raise web.HTTPBadRequest(text=f"{subject} is waiting to start: {reason}")
    if run.get("exitCode"):
        text = annotation(pod, "crash-log") or (_OUT_OF_MEMORY if run.get("reason") == "OOMKilled" else _CRASH)
    else:
        requests = "".join(f"INFO GET /items/{number} 200 {number * 7 % 40 + 2}ms\n" for number in range(1, 200))
        text = annotation(pod, "log") or f"INFO starting {status['image']}\n{requests}"
    return text, run.get("startedAt") or timestamp()


def _excerpt(content: bytes, end: float, query: Mapping[str, str]) -> web.Response:
    lines = re.findall(rb"[^\n]*\n|[^\n]+", content)
    keep = int(query.get("tailLines", len(lines)))
    if "sinceSeconds" in query:
        keep = min(keep, int(end - time.time() + int(query["sinceSeconds"]) + 1))
    if "sinceTime" in query:
        keep = min(keep, int(end - datetime.fromisoformat(query["sinceTime"]).timestamp() + 1))
    lines = lines[-keep:] if keep > 0 else []
    if query.get("timestamps") == "true":
        dated = enumerate(lines, start=int(end) - len(lines) + 1)
        lines = [f"{timestamp(second)[:-1]}.000000000Z ".encode() + line for second, line in dated]
    limit = int(query["limitBytes"]) if "limitBytes" in query else None
    return web.Response(body=b"".join(lines)[:limit], content_type="text/plain")
