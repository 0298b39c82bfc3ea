"""The first person and agent key of a new gateway, and how people get in."""

import shlex
from dataclasses import dataclass
from urllib.parse import urlencode

from gateway.flow.services import Services
from gateway.model.formats.client_config import snippet
from gateway.settings import Settings

_USER, _AGENT = "admin", "first-agent"
FIRST_GROUPS = ("approvers", "admins")
"""Those that the shipped policy names."""


@dataclass(frozen=True)
class Account:
    url: str
    user: str
    key: str
    sign_in_token: str

    def link(self, page: str) -> str:
        return f"{self.url}/login?{urlencode({'link': self.sign_in_token, 'next': page}, safe='/')}"

    @property
    def setup(self) -> str:
        return (
            f"Connect an agent. Its key is shown only this once:\n  {snippet('claude-code', self.url, self.key)}\n"
            f"For other clients: plangate client-config CLIENT --public-url {shlex.quote(self.url)} --key KEY"
        )


async def first_account(services: Services, password: str | None = None) -> Account | None:
    """None if there is a user already."""
    accounts = services.store.accounts
    if await accounts.users.add_first(_USER, FIRST_GROUPS) is None:
        return None
    if password:  # Setting one ends sign-in links, so it comes before ours.
        await accounts.users.set_password(_USER, password)
    key = await accounts.keys.create(_AGENT, _USER)
    return Account(services.public_url, _USER, key, await accounts.sessions.create_link(_USER))


async def way_in(services: Services, settings: Settings) -> str | None:
    """The command that lets somebody sign in. None if somebody can already."""
    if settings.oidc_issuer:
        return None
    users = await services.store.accounts.users.list()
    if any(user.has_password for user in users):
        return None
    first = any(user.person.name == _USER for user in users)
    words = ["plangate", "user", *(["password", _USER] if first else ["add", "NAME", "--group", "approvers"])]
    if settings.state != Settings.model_construct().state:
        words += ["--state", str(settings.state.absolute())]
    if settings.secret_key_file:
        words += ["--secret-key-file", str(settings.secret_key_file.absolute())]
    if settings.database_url:  # The real one may hold a password.
        words += ["--database-url", "URL"]
    return shlex.join(words)
