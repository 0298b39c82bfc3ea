from gateway.kube.lists import Selectors
from gateway.kube.reader import Reader
from gateway.model.kubernetes.resources import NODES
from gateway.tools.arguments import Limit, ListOption, Name
from gateway.tools.paging import page_of
from gateway.tools.registry import Result, read_tool
from gateway.tools.usage import totals, usage

_COLUMNS = ("name", "cpuCores", "memoryMiB")


@read_tool(about=NODES, name="name")
async def get_node_metrics(
    cluster: Reader,
    name: Name | None = None,
    label_selector: ListOption | None = None,
    field_selector: ListOption | None = None,
    limit: Limit | None = None,
    continue_: ListOption | None = None,
) -> Result:
    """CPU and memory that nodes use now."""
    selectors = Selectors(label_selector, field_selector)
    nodes, _ = await usage(cluster, NODES, None, name, selectors)
    keyed, query = ((node.name, node) for node in nodes), (cluster.id, name, selectors)
    return page_of(_COLUMNS, keyed, lambda node: [node.name, *totals(*node.parts.values())], query, limit, continue_)
