"""Who may call and who may sign in. Each change is written together with its audit entry."""

from gateway.model.principal import Principal
from gateway.store.admission import Admission
from gateway.store.audit import Audit
from gateway.store.database import Database
from gateway.store.keyring import Keyring
from gateway.store.keys import Keys
from gateway.store.plans import Plans
from gateway.store.revocation import Revocation
from gateway.store.sessions import Sessions
from gateway.store.users import Users


class Accounts:
    def __init__(self, database: Database, keyring: Keyring, audit: Audit, plans: Plans, admission: Admission) -> None:
        revocation = Revocation(plans, audit)
        self.keys = Keys(database, audit, revocation, admission)
        self.users = Users(database, audit, revocation, self.keys)
        self.sessions = Sessions(database, keyring, audit, self.users, admission)
        # Each request asks one of these. Nothing is cached, so a revocation holds at once, on every replica.
        self.agent_for = self.keys.agent_for
        self.person_for = self.sessions.person_for
        self._admission = admission

    async def current(self, who: Principal) -> Principal | None:
        """With the rights that they have now. None if they could not come in, or have only an issuer's token."""
        if who.kind == "agent":
            return await self.keys.agent_with(who.id)
        person = await self.users.person_with(who.id)
        return person if person and await self._admission.admits_owner_of(person) else None
