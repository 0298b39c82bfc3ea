"""Without single sign-on: the answer to a client that takes a 401 as its cue to start OAuth."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

_ADVICE = "There is no OAuth here, and the agent key is missing, wrong or revoked. `plangate key create` makes one."


async def _refuse(_: Request) -> Response:
    return JSONResponse({"error": "access_denied", "error_description": _ADVICE}, 400)


# Having found no metadata, such a client registers here, and shows its user this answer in place of the 401's.
NO_REGISTRATION = Route("/register", _refuse, methods=["POST"])
