"""What every flow works with."""

import asyncio
from dataclasses import dataclass, field

from gateway.flow.ledger import Ledger
from gateway.kube.clusters import Clusters
from gateway.policy.engine import Policy
from gateway.store.store import Store


@dataclass(frozen=True)
class Services:
    clusters: Clusters
    policy: Policy
    store: Store
    ledger: Ledger
    public_url: str
    large_draft: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held by the one large plan that is being drafted, since each can take hundreds of megabytes."""

    def review_url(self, plan_id: str) -> str:
        return f"{self.public_url}/plans/{plan_id}"
