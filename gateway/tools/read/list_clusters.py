from gateway.model.decision import Scope
from gateway.tools.registry import Result, read_tool


@read_tool(about=None, name=None)
async def list_clusters(scope: Scope) -> Result:
    """The clusters that you may use. Call it first: an `id` is the other tools' `clusterId`."""
    return {"columns": ["id", "name"], "rows": [[cluster, cluster] for cluster in scope.clusters]}
