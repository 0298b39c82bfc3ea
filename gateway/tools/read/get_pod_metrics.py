from typing import Annotated, Literal

from gateway.kube.lists import Row, Selectors
from gateway.kube.reader import Reader
from gateway.model.kubernetes.resources import PODS
from gateway.tools.arguments import Limit, ListOption, Name, Namespace, any_case
from gateway.tools.paging import page_of
from gateway.tools.registry import Result, read_tool
from gateway.tools.usage import Usage, totals, usage

_COLUMNS = ("namespace", "name", "cpuCores", "memoryMiB")


@read_tool(about=PODS, name="name")
async def get_pod_metrics(
    cluster: Reader,
    namespace: Namespace | None = None,
    name: Name | None = None,
    sort_by: Annotated[Literal["cpu", "memory"], any_case("cpu", "memory")] | None = None,
    label_selector: ListOption | None = None,
    field_selector: ListOption | None = None,
    limit: Limit | None = None,
    continue_: ListOption | None = None,
) -> Result:
    """CPU and memory that pods use now; with `name`, by container too. `sortBy` puts the largest first."""
    selectors = Selectors(label_selector, field_selector)
    pods, refusals = await usage(cluster, PODS, namespace, name, selectors)
    first = 1 if namespace else 0

    def keyed(pod: Usage) -> tuple[str, Usage]:
        rank = f"{totals(*pod.parts.values())[sort_by == 'memory']:024.9f} " if sort_by else ""
        return f"{rank}{pod.namespace} {pod.name}", pod

    def row(pod: Usage) -> Row:
        return [pod.namespace, pod.name, *totals(*pod.parts.values())][first:]

    query = cluster.id, namespace, name, sort_by, selectors
    result = page_of(
        _COLUMNS[first:], map(keyed, pods), row, query, limit, continue_, descending=bool(sort_by), refusals=refusals
    )
    if name and len(pods) == 1:
        parts = pods[0].parts.items()
        result["containers"] = {key: dict(zip(_COLUMNS[2:], totals(part), strict=True)) for key, part in parts}
    return result
