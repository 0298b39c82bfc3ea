from typing import Annotated, Literal

from gateway.kube.reader import Reader
from gateway.tools.arguments import Name, Namespace, any_case
from gateway.tools.diagnosis.inquiry import KINDS, diagnose
from gateway.tools.registry import Result, read_tool

Kind = Annotated[Literal["Deployment", "StatefulSet", "DaemonSet", "Pod", "Job", "Service"], any_case(*KINDS)]


@read_tool(about=KINDS, name="name")
async def diagnose_workload(cluster: Reader, namespace: Namespace, kind: Kind, name: Name) -> Result:
    """Start here when something is broken. In one call: the causes, rollout state, warning events, the last crash's
    log, and the previous revision's images."""
    return await diagnose(cluster, await cluster.get(cluster.target(KINDS[kind], namespace, name)))
