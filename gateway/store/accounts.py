"""Who may call and who may sign in. Each change is written together with its audit entry."""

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
