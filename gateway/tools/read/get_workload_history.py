from gateway.kube.reader import Reader
from gateway.model.kubernetes.resources import WORKLOADS
from gateway.model.kubernetes.workloads import images
from gateway.tools.arguments import ListOption, Name, Namespace, WorkloadKind
from gateway.tools.paging import page_of
from gateway.tools.registry import Result, read_tool
from gateway.tools.revisions import revisions

_COLUMNS = ("Revision", "Current", "Created", "Images", "Change Cause")


@read_tool(about=WORKLOADS, name="name")
async def get_workload_history(
    cluster: Reader, namespace: Namespace, kind: WorkloadKind, name: Name, continue_: ListOption | None = None
) -> Result:
    """The revisions that it can be rolled back to, newest first, with images and change cause."""
    rows = []
    for revision in await revisions(cluster, await cluster.workload(kind, namespace, name)):
        source, spec = revision.source["metadata"], revision.template.get("spec", {})
        row = [revision.number, revision.current, source["creationTimestamp"], images(spec), revision.cause]
        rows.append((f"{revision.number:020} {source['name']}", row))
    return page_of(_COLUMNS, rows, list, (cluster.id, namespace, kind, name), None, continue_, descending=True)
