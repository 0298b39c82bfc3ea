from typing import Annotated

from pydantic import Field

from gateway.kube.reader import Reader
from gateway.model.errors import invalid
from gateway.model.kubernetes.resources import PODS
from gateway.tools.arguments import Name, Namespace, Offset, Whole
from gateway.tools.logs import newest_that_fit, part_from, split_lines, tail
from gateway.tools.registry import Result, read_tool

_DEFAULT_LINES = 100
_SEARCHED_LINES = 10_000


@read_tool(about=PODS, name="name")
async def get_pod_logs(
    cluster: Reader,
    namespace: Namespace,
    name: Name,
    container: Name | None = None,
    tail_lines: Annotated[Whole, Field(ge=1, le=1000)] | None = None,
    previous: bool = False,
    since_seconds: Annotated[Whole, Field(ge=1, le=10**9)] | None = None,
    contains: Annotated[str, Field(max_length=1000)] | None = None,
    offset: Offset | None = None,
) -> Result:
    """A container's last 100 lines, or `tailLines` or `sinceSeconds`. `previous`: the run that crashed.
    `contains`: only lines with that exact text."""
    if tail_lines and since_seconds:
        raise invalid("`tailLines` and `sinceSeconds` exclude each other: pass one of them.")
    options = {"previous": "true"} if previous else {}
    if since_seconds:
        options["sinceSeconds"] = str(since_seconds)
    shown = _SEARCHED_LINES if since_seconds else tail_lines or _DEFAULT_LINES
    wanted = _SEARCHED_LINES if contains else shown
    log = await tail(cluster, cluster.target(PODS, namespace, name), container, wanted, options)

    if not log.lines:
        return "[The last line is too large to fetch.]"
    text, notice = log.text, ""
    if log.clipped:
        notice = "[Only the start of the last line was read: the whole of it is too large to fetch.]\n"
    elif log.lines < wanted or (wanted == _SEARCHED_LINES and text.count("\n") >= wanted):
        notice = f"[Only the last {log.lines:,} lines were read.]\n"
    if log.latest_instead:
        notice = f"[This is the latest run, which has ended too. The node no longer has the one before it.]\n{notice}"
    if contains:
        text = "".join(f"{line}\n" for line in [line for line in split_lines(text) if contains in line][-shown:])
    if offset is not None:
        return part_from(text, offset)
    return notice + (newest_that_fit(text) or ("[No line holds that text.]" if contains else "[No lines.]"))
