"""Signing in with a password or a one-time link, and signing out."""

import re
import secrets

from starlette.responses import Response
from starlette.routing import Route

from gateway.store.sessions import LIFETIME, Throttled
from gateway.web.visit import Site, Visit

# Only our own pages, in characters that no browser reads as the start of another host.
_OWN_PAGE = re.compile(r"/(plans|audit|keys)(/\w+)?(\?[\w%&=.:+~*-]*)?", re.ASCII)


def routes(site: Site) -> list[Route]:
    return [
        site.page("/login", _show, public=True),
        site.form("/login", _sign_in, public=True),
        site.form("/logout", _sign_out),
    ]


def destination(wanted: str) -> str:
    return wanted if _OWN_PAGE.fullmatch(wanted) else "/plans"


async def enter(visit: Visit, session: str, wanted: str) -> Response:
    if earlier := visit.cookie("session"):
        await visit.services.store.accounts.sessions.sign_out(earlier)
    response = visit.redirect(destination(wanted))
    visit.set_cookie(response, "session", session, int(LIFETIME.total_seconds()))
    return response


async def sign_in_page(visit: Visit, wanted: str, status: int = 200, problem: str = "") -> Response:
    visitor = visit.cookie("visitor") or secrets.token_urlsafe(32)
    response = await visit.render(
        "login.html",
        status,
        person=None,
        csrf=visit.csrf(visitor),
        next=destination(wanted),
        problem=problem,
        sso=bool(visit.site.settings.oidc_issuer),
    )
    visit.set_cookie(response, "visitor", visitor)
    return response


async def _show(visit: Visit) -> Response:
    wanted, link = visit.query("next"), visit.query("link")
    sessions = visit.services.store.accounts.sessions
    if link and visit.request.method == "GET" and (session := await sessions.sign_in_by_link(link, visit.address)):
        return await enter(visit, session, wanted)
    if visit.signed_in:
        return visit.redirect(destination(wanted))
    if link:
        problem = "That link has been used, or is too old. Sign in with a password; `plangate user password` sets one."
        return await sign_in_page(visit, wanted, 401, problem)
    return await sign_in_page(visit, wanted)


async def _sign_in(visit: Visit) -> Response:
    wanted, sessions = visit.field("next") or visit.query("next"), visit.services.store.accounts.sessions
    try:
        session = await sessions.sign_in(visit.field("username"), visit.field("password"), visit.address)
    except Throttled as throttled:
        response = await sign_in_page(visit, wanted, 429, throttled.message)
        response.headers["Retry-After"] = str(throttled.retry_after)
        return response
    if session is None:
        return await sign_in_page(visit, wanted, 401, "The name or the password is wrong.")
    return await enter(visit, session, wanted)


async def _sign_out(visit: Visit) -> Response:
    await visit.services.store.accounts.sessions.sign_out(visit.cookie("session"))
    response = visit.redirect("/login")
    visit.set_cookie(response, "session", "")
    return response
