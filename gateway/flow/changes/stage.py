"""One caller's means of rehearsing and writing on one cluster."""

from collections.abc import Mapping

from gateway.flow.changes.survey import Survey
from gateway.kube.clusters import Cluster
from gateway.kube.reader import Reader
from gateway.kube.writer import Writer
from gateway.model.change import Rehearsal
from gateway.model.decision import Area, CallDecision
from gateway.model.errors import Code, Failure
from gateway.model.principal import Principal
from gateway.model.target import Key
from gateway.tools.preview import Preview

_EVERYWHERE = Area(namespaces=("*",), cluster_objects=True)


class Stage:
    def __init__(self, cluster: Cluster | None, caller: Principal, decision: CallDecision) -> None:
        if cluster is None:
            raise Failure(Code.NOT_FOUND, "The gateway has no such cluster. `list_clusters` names those that it has.")
        self.cluster, self.scope, self.masks = cluster, decision.scope, decision.masks
        self.reader = Reader(cluster, caller.identity, self.scope.propose, self.scope, None)
        self.writer = Writer(cluster, caller.identity)
        # A blast radius is for the policy and the approver, so it doesn't end where the agent's grants do.
        self._surveyor = Reader(cluster, caller.identity, _EVERYWHERE, self.scope, None)

    def preview(self, plan_id: str, planned: Mapping[Key, Rehearsal]) -> Preview:
        return Preview(self.cluster, self.reader.identity, self.scope, self.masks, plan_id, planned)

    def survey(self) -> Survey:
        return Survey(self._surveyor)
