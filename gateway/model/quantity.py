"""Kubernetes quantities, such as 250m or 1.5Gi, as exact numbers."""

import re
from fractions import Fraction

from gateway.model.errors import invalid

_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40}))(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII
)
_FACTORS = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], start=-3)},
    **{f"{prefix}i": Fraction(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)},
}


def quantity(text: str) -> Fraction:
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise invalid(f"{text[:80]!r} is not a Kubernetes quantity, such as 250m or 1.5Gi.")
    number, exponent, suffix = match.groups("")
    return Fraction(number) * Fraction(10) ** int(exponent or 0) * _FACTORS[suffix]
