from gateway.kube.reader import Reader
from gateway.model.formats.yaml_writer import write_yaml
from gateway.model.kubernetes.resources import WORKLOADS
from gateway.tools.arguments import Name, Namespace, WorkloadKind
from gateway.tools.registry import Result, read_tool
from gateway.tools.results import MAX_BYTES, ROOM, abridge, size
from gateway.tools.showing import HOW_TO_GET_THE_REST


@read_tool(about=WORKLOADS, name="name")
async def get_workload(cluster: Reader, namespace: Namespace, kind: WorkloadKind, name: Name) -> Result:
    """A whole workload, as YAML."""
    workload = await cluster.workload(kind, namespace, name)
    if size(workload) <= 2 * MAX_BYTES and len((text := write_yaml(workload)).encode()) <= MAX_BYTES:
        return text
    # The note is a field, not a comment, so that the API server refuses this text if it is ever applied.
    room = ROOM
    while len((text := write_yaml({"cut": HOW_TO_GET_THE_REST, **abridge(workload, room)})).encode()) > MAX_BYTES:
        room = room * 3 // 4
    return text
