"""Edits a text that holds secrets, by what its masked form shows."""

from collections.abc import Sequence
from itertools import accumulate

from gateway.masking.masks import Masks
from gateway.masking.spots import REDACTED, Spans, around, has_markers
from gateway.model.errors import Code, Failure, invalid
from gateway.model.kubernetes.resources import CONFIG_MAPS

# It has no token's form, so only what stands around it can mask it.
_STAND_IN = "qzhjkwvxmnplgrtb"


def edited(masks: Masks, key: str, text: str, old: str, new: str) -> str:
    """A ConfigMap's entry with `old` replaced. It is looked for between the masks, so no answer confirms a guess."""
    if has_markers([old, new]):
        raise invalid(
            f"`old` and `new` can't hold {REDACTED}. Name only text between the masks, or set the whole entry."
        )
    spans = _spans(masks, key, text)
    parts, secrets = around(text, spans), [text[start:end] for start, end in spans]
    places = [index for index, part in enumerate(parts) if old in part]
    if not places:
        raise Failure(Code.NOT_FOUND, f"`old` is not in the entry {key!r}. {_advice(parts, old)}")
    part = parts[places[0]]
    if places[1:] or part.find(old) != part.rfind(old):
        raise invalid(f"`old` is in the entry {key!r} more than once. Add some of the text around it.")
    new_parts = [each.replace(old, new) for each in parts]
    stand_ins = [_STAND_IN] * len(secrets)
    by_form = _unmasked(masks, key, parts, stand_ins)
    if _unmasked(masks, key, new_parts, stand_ins) - by_form or _unmasked(masks, key, new_parts, secrets):
        raise Failure(
            Code.POLICY_DENIED,
            f"The edit would leave a masked value of {key!r} where it is no longer masked. Keep the text that names "
            "it, or set the whole entry with `patch_k8s`.",
        )
    return _joined(new_parts, secrets)[0]


def _advice(parts: list[str], old: str) -> str:
    if parts == ["", ""]:
        return "All of it is masked: set it whole with `patch_k8s`."
    if any(old.replace("\r\n", "\n") in part.replace("\r\n", "\n") for part in parts):
        return "Its lines end otherwise than those of `old`: mind the \\r before each \\n."
    return "Read it with `get_k8s`, and copy the text exactly, blanks included."


def _spans(masks: Masks, key: str, text: str) -> Spans:
    spots = masks.spots({"data": {key: text}}, CONFIG_MAPS.type)
    return (spots[0].spans or ((0, len(text)),)) if spots else ()


def _joined(parts: Sequence[str], secrets: Sequence[str]) -> tuple[str, Spans]:
    """The parts with the secrets between them, and where those are."""
    pieces = [piece for pair in zip(parts, [*secrets, ""], strict=True) for piece in pair]
    edges = list(accumulate(map(len, pieces[:-2])))
    return "".join(pieces), tuple(zip(edges[::2], edges[1::2], strict=True))


def _unmasked(masks: Masks, key: str, parts: Sequence[str], secrets: Sequence[str]) -> set[int]:
    """Which of the secrets, by position, the masks would not cover between these parts."""
    text, places = _joined(parts, secrets)
    covers, bare = list(reversed(_spans(masks, key, text))), set()
    for index, (start, end) in enumerate(places):
        while covers and covers[-1][1] < end:
            covers.pop()
        if not covers or covers[-1][0] > start:
            bare.add(index)
    return bare
