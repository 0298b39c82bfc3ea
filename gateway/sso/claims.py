"""What a token's claims say of a person."""

from typing import NamedTuple

from gateway.model.errors import invalid
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.principal import Identity
from gateway.settings import Settings
from gateway.store.credentials import checked_identity, checked_words


class Vouched(NamedTuple):
    subject: str
    name: str
    groups: tuple[str, ...]
    identity: Identity | None


def vouched(claims: Obj, settings: Settings) -> Vouched:
    subject = _text(claims, "sub")
    name = next(value for claim in ("preferred_username", "email", "sub") if (value := claims.get(claim)))
    groups = _claim(claims, settings.oidc_groups_claim) or []
    groups = [groups] if isinstance(groups, str) else groups
    if not (isinstance(groups, list) and all(isinstance(group, str) for group in groups)):
        raise invalid(f"The claim {settings.oidc_groups_claim!r} is not a list of names. Check --oidc-groups-claim.")
    return Vouched(subject, str(name), checked_words(groups, "group"), _identity(claims, groups, settings))


def _identity(claims: Obj, groups: list[str], settings: Settings) -> Identity | None:
    prefix, claim = settings.oidc_impersonation_prefix, settings.oidc_impersonation_claim
    if not prefix:
        return None
    if claim == "email" and claims.get("email_verified", True) not in (True, "true"):
        raise invalid("The issuer has not verified this email address, so it can't name a user of the cluster.")
    return checked_identity(Identity(prefix + _text(claims, claim), tuple(prefix + group for group in groups)))


def _text(claims: Obj, name: str) -> str:
    value = _claim(claims, name)
    if not (value and isinstance(value, str)):
        raise invalid(f"The token has no claim {name!r}. Have the issuer add it.")
    return value


def _claim(claims: Obj, name: str) -> object:
    """A name may hold dots itself, as a URL does, or be a path such as `realm_access.roles`."""
    return claims[name] if name in claims else dig(claims, *name.split("."))
