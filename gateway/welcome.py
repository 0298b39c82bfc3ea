"""The first person and agent key of a new gateway."""

from dataclasses import dataclass
from urllib.parse import urlencode

from gateway.flow.services import Services
from gateway.model.client_config import snippet

_USER, _AGENT = "admin", "first-agent"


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
            f"Connect an agent (`plangate client-config CLIENT` has the form for other clients):\n"
            f"  {snippet('claude-code', f'{self.url}/mcp', self.key)}"
        )


async def first_account(services: Services) -> Account | None:
    """None if there is a user already."""
    accounts = services.store.accounts
    if await accounts.users.add_first(_USER) is None:
        return None
    key = await accounts.keys.create(_AGENT, _USER)
    return Account(services.public_url, _USER, key, await accounts.sessions.create_link(_USER))
