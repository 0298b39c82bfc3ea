"""`/healthz` and `/readyz`."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from gateway.flow.services import Services
from gateway.model.errors import Failure


def probes(services: Services) -> list[Route]:
    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readyz(_: Request) -> Response:
        """Clusters are left out: a dead one fails only the calls that need it."""
        try:
            await services.store.ping()
            revision = await services.policy.ready()
        except Failure as failure:
            return JSONResponse({"status": "unavailable", "errorCode": failure.code}, 503)
        if services.ledger.closing:
            return JSONResponse({"status": "stopping"}, 503)
        return JSONResponse({"status": "ready", "policyRevision": revision})

    return [Route("/healthz", healthz), Route("/readyz", readyz)]
