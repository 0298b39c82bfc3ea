"""Kubernetes quantities, such as 250m or 1.5Gi, as exact numbers."""

import re
from decimal import Context, Decimal

from gateway.model.errors import invalid

_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40}))(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII
)
EXACT = Context(prec=400)
"""Enough digits that no product or sum of quantities is rounded."""
_FACTORS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], start=-3)},
    **{f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)},
}


def quantity(text: str) -> Decimal:
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise invalid(f"{text[:80]!r} is not a Kubernetes quantity, such as 250m or 1.5Gi.")
    number, exponent, suffix = match.groups("")
    return EXACT.multiply(Decimal(f"{number}e{exponent or 0}"), _FACTORS[suffix])
