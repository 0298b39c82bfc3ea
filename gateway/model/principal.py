"""Who is calling."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Identity:
    """The Kubernetes user that a caller's requests impersonate."""

    user: str
    groups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Principal:
    """An agent, or a person in a browser.

    `id` is never reused, so a new key under an old name inherits nothing. `owner` is the name of the person who
    answers for an agent; a person is their own owner.
    """

    kind: Literal["agent", "person"]
    id: str
    name: str
    owner: str
    groups: tuple[str, ...] = ()
    identity: Identity | None = None
