from gateway.kube.lists import Selectors
from gateway.kube.reader import Reader
from gateway.model.kubernetes.resources import NAMESPACES
from gateway.tools.arguments import Limit, ListOption
from gateway.tools.listing import list_kind
from gateway.tools.registry import Result, read_tool


@read_tool(about=NAMESPACES, name=None)
async def list_namespaces(
    cluster: Reader,
    label_selector: ListOption | None = None,
    field_selector: ListOption | None = None,
    limit: Limit | None = None,
    continue_: ListOption | None = None,
) -> Result:
    """The namespaces that you may see."""
    selectors = Selectors(label_selector, field_selector)
    return {"clusterId": cluster.id} | await list_kind(cluster, NAMESPACES, None, selectors, limit, continue_)
