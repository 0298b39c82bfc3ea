"""The page on which people make and revoke their agents' keys."""

from starlette.responses import Response
from starlette.routing import Route

from gateway.flow import records
from gateway.model.client_config import CLIENTS, PLACEHOLDER, snippet
from gateway.web.visit import Site, Visit


def routes(site: Site) -> list[Route]:
    return [site.page("/keys", _show), site.form("/keys", _create), site.form("/keys/revoke", _revoke)]


def _setups(visit: Visit, key: str) -> list[tuple[str, str, str]]:
    url = visit.site.settings.public_url
    return [(client.title, client.where, snippet(name, url, key)) for name, client in CLIENTS.items()]


async def _show(visit: Visit) -> Response:
    keys = await records.keys_of(visit.services, visit.person)
    return await visit.render("keys.html", keys=keys, setups=_setups(visit, PLACEHOLDER))


async def _create(visit: Visit) -> Response:
    """No redirect follows: the key is kept nowhere, so this answer is the only place that can show it."""
    name, groups = visit.field("name").strip(), [str(group) for group in visit.form.getlist("group")]
    key = await records.create_key(visit.services, visit.person, name, groups)
    return await visit.render("key.html", name=name, key=key, setups=_setups(visit, key))


async def _revoke(visit: Visit) -> Response:
    await records.revoke_key(visit.services, visit.person, visit.field("name"))
    return visit.redirect("/keys")
