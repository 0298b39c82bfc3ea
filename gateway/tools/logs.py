"""A container's log as text, cut so that its newest lines are kept."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from gateway import memory
from gateway.health import Cause
from gateway.kube.errors import ClusterRefused
from gateway.kube.reader import Log, Reader
from gateway.model.errors import Code, Failure, invalid
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.kubernetes.resources import PODS
from gateway.model.target import Target
from gateway.tools.results import MAX_BYTES, ROOM, clip, clip_quoted, rest_from, size

_MAX_FETCHED = 16 * 2**20
_LONG_LINE = 2000
_LINE_BYTES = 300
_TELLING_LINES = 30
_NO_LOG = "unable to retrieve container logs"
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


@dataclass(frozen=True, slots=True)
class Tail:
    text: str
    lines: int
    """How many were asked for in the end: fewer than at first, if those were too large to fetch."""
    clipped: bool
    """Whether even the last line alone was."""


async def tail(cluster: Reader, pod: Target, container: str | None, lines: int, options: Mapping[str, str]) -> Tail:
    while True:
        asked = {**options, "tailLines": str(lines), "limitBytes": str(_MAX_FETCHED)}
        with memory.loan() as loan:
            log = await _of_container(cluster, pod, container, asked)
            # The kubelet's own limit drops the newest lines, which are those that matter.
            if log.fetched < _MAX_FETCHED or lines == 1:
                loan.kept = True
                return Tail(log.text, lines, log.fetched >= _MAX_FETCHED)
            del log
        lines = max(1, lines // 10)


async def log_behind(cluster: Reader, namespace: str, cause: Cause) -> str:
    """The last lines of the run of a container that a cause is about."""
    pod = cluster.target(PODS, namespace, cause.pod)
    # A container that had just crashed for the first time may have been started again since.
    if cause.previous_log or cause.details.get("restarts") == 0:
        with suppress(Failure):
            text = (await tail(cluster, pod, cause.container, _TELLING_LINES, {"previous": "true"})).text
            if not text.startswith(_NO_LOG):
                return text
    return (await tail(cluster, pod, cause.container, _TELLING_LINES, {})).text


async def _of_container(cluster: Reader, pod: Target, container: str | None, options: Mapping[str, str]) -> Log:
    """Most pods have one container, so the pod itself is read only after a refusal."""
    try:
        return await cluster.log(pod, {**options, "container": container} if container else options)
    except ClusterRefused as refusal:
        if refusal.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND):
            raise
        try:
            obj = await cluster.get(pod)
        except ClusterRefused:
            raise refusal from None
        names, choices = _names(obj, "containers"), _names(obj, "containers", "initContainers", "ephemeralContainers")
        if container is None and len(names) > 1:
            if (default := dig(obj, "metadata", "annotations", _DEFAULT_CONTAINER)) in choices:
                return await _of_container(cluster, pod, default, options)
            raise invalid(f"{pod} has several containers. Pass `container`, one of: {', '.join(choices)}.") from None
        if container and container not in choices:
            message = f"{pod} has no container {container!r}. It has: {', '.join(choices)}."
            raise Failure(Code.NOT_FOUND, message) from None
        advice = "Leave out `previous`." if "previous terminated" in refusal.detail else "diagnose_workload says why."
        raise Failure(refusal.code, f"There is no log: {refusal.detail}. {advice}") from None


def _names(pod: Obj, *groups: str) -> list[str]:
    return [container["name"] for group in groups for container in pod["spec"].get(group) or ()]


def split_lines(text: str) -> list[str]:
    """At line feeds alone, as the kubelet counts them."""
    return text.removesuffix("\n").split("\n") if text else []


def newest_that_fit(text: str) -> str:
    if len(text) <= MAX_BYTES and len(text.encode()) <= ROOM:
        return text
    lines, kept, room, end = split_lines(text), [], ROOM - 500, len(text.removesuffix("\n"))
    longest = max(_LONG_LINE, ROOM // (2 * len(lines)))
    for line in reversed(lines):
        start, shown = end - len(line), clip(line, longest)
        if len(shown) < len(line):
            shown += f"[cut: goes on at offset {start + len(shown)}]"
        if (room := room - len(shown.encode()) - 1) < 0:
            break
        kept.append(shown)
        end = start - 1
    notice = (
        f"[Cut to {MAX_BYTES:,} bytes: the newest {len(kept)} of {len(lines)} lines, long ones shortened. "
        "Narrow it with `contains`, or repeat the call with `offset` to read it in parts, from 0.]"
    )
    return "\n".join([notice, *reversed(kept), ""])


def part_from(text: str, offset: int) -> str:
    rest = rest_from(text, offset)
    part = clip(rest, ROOM)
    return part if len(part) == len(rest) else f"{part}\n[cut: goes on at offset {offset + len(part)}]"


def last_lines(text: str, room: int) -> str:
    kept: list[str] = []
    for line in reversed(split_lines(text)):
        shown = clip_quoted(line, _LINE_BYTES)
        shown += "…" if len(shown) < len(line) else ""
        if (room := room - size(shown)) < 0:
            break
        kept.append(shown)
    return "\n".join(reversed(kept))
