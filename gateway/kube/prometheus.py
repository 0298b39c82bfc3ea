"""A cluster's Prometheus."""

from typing import TYPE_CHECKING

import aiohttp

if TYPE_CHECKING:
    from gateway.kube.connection import Connection
    from gateway.settings import PrometheusSettings


class Prometheus:
    def __init__(self, cluster_id: str, connection: "Connection", settings: "PrometheusSettings | None") -> None:
        self._cluster_id, self._connection, self._settings = cluster_id, connection, settings
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
