from gateway.kube.lists import Selectors
from gateway.kube.reader import Reader
from gateway.tools.arguments import ApiGroup, Limit, ListOption, Namespace, ResourceName
from gateway.tools.listing import list_kind
from gateway.tools.registry import ANY_KIND, Result, read_tool


@read_tool(about=ANY_KIND, name=None)
async def list_custom_resources(
    cluster: Reader,
    api_group: ApiGroup,
    resource: ResourceName,
    namespaced: bool,
    namespace: Namespace | None = None,
    label_selector: ListOption | None = None,
    field_selector: ListOption | None = None,
    limit: Limit | None = None,
    continue_: ListOption | None = None,
) -> Result:
    """A CRD's instances, with its printer columns."""
    kind = await cluster.resource(api_group, resource)
    result = await list_kind(cluster, kind, namespace, Selectors(label_selector, field_selector), limit, continue_)
    if namespaced != kind.namespaced:
        result["note"] = f"{kind.kind} is {'namespaced' if kind.namespaced else 'cluster-wide'}, and was listed so."
    return result
