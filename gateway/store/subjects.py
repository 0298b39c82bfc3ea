"""Finds the person behind an issuer's subject, and changes nothing about them."""

from sqlalchemy import bindparam, select

from gateway.model.principal import Principal
from gateway.store.credentials import read_principal, token_hash
from gateway.store.database import Database
from gateway.store.schema import users

_PERSON = select(users.c.principal).where(users.c.subject == bindparam("subject"))


async def person_of(database: Database, issuer: str, subject: str) -> Principal | None:
    found = await database.lookup(_PERSON, subject=token_hash(f"{len(issuer)} {issuer} {subject}"))
    return read_principal(found) if found else None
