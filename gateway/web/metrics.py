"""`/metrics`."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.monitoring.metrics import Metrics


def metrics_route(metrics: Metrics) -> Route:
    async def scrape(_: Request) -> Response:
        return Response(await metrics.exposition(), media_type="text/plain; version=0.0.4")

    return Route("/metrics", scrape)
