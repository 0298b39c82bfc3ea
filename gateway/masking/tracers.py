"""Stand-ins for the secrets of an object, which show where a change would take each of them."""

import re
import secrets
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

from gateway.masking.spots import Span, Spot
from gateway.model.kubernetes.objects import Obj

_AS_LETTERS = str.maketrans("0123456789", "ghijklmnoq")


class Tracers:
    def __init__(self, spots: list[Spot]) -> None:
        """Puts a tracer in the place of each secret of these spots."""
        # Letters alone, so that a name which masks only what looks random doesn't mask a tracer.
        self.mark = secrets.token_hex(12).translate(_AS_LETTERS)
        self._tracer = re.compile(f"{self.mark}[g-q]++z")
        self._secrets: dict[str, Any] = {}
        # What is masked whole may hold another spot, whose tracer must be in it by then.
        for spot in sorted(spots, key=lambda spot: -len(spot.trail)):
            spot.cover_each([self._new(secret) for secret in spot.secrets])

    def is_one(self, value: Any) -> bool:
        return isinstance(value, str) and value in self._secrets

    def unmasked(self, obj: Obj, spots: list[Spot]) -> set[str]:
        """The tracers in an object that its spots don't cover."""
        cover = _Cover(spots)
        return {
            match[0]
            for holder, key in self._places(obj)
            for match in self._tracer.finditer(holder[key])
            if not cover.has(holder, key, match.span())
        }

    def exposed(self, obj: Obj, spots_of: Callable[[Obj], list[Spot]]) -> bool:
        """Put the secrets back, and say whether one is not masked. Only this shows that a token has kept its form."""
        places = [(holder, key, self._restore(holder, key)) for holder, key in list(self._places(obj))]
        cover = _Cover(spots_of(obj))
        return any(not cover.has(holder, key, span) for holder, key, spans in places for span in spans)

    def _new(self, secret: Any) -> str:
        tracer = f"{self.mark}{str(len(self._secrets)).translate(_AS_LETTERS)}z"
        self._secrets[tracer] = secret
        return tracer

    def _restore(self, holder: Any, key: str | int) -> list[Span]:
        text, spans, shift = holder[key], [], 0
        for match in self._tracer.finditer(text):
            length = len(str(self._secrets[match[0]]))
            spans.append((match.start() + shift, match.start() + shift + length))
            shift += length - len(match[0])
        whole = text in self._secrets
        holder[key] = self._secrets[text] if whole else self._tracer.sub(lambda match: self._secrets[match[0]], text)
        return spans

    def _places(self, obj: Obj) -> Iterator[tuple[Any, str | int]]:
        pending: list[Any] = [obj]
        while pending:
            holder = pending.pop()
            for key, value in enumerate(holder) if isinstance(holder, list) else holder.items():
                if isinstance(value, dict | list):
                    pending.append(value)
                elif isinstance(value, str) and self.mark in value:
                    yield holder, key


class _Cover:
    def __init__(self, spots: list[Spot]) -> None:
        self._spans = {(id(spot.holder), spot.key): spot.spans for spot in spots}

    def has(self, holder: Any, key: str | int, span: Span) -> bool:
        if not (spans := self._spans.get((id(holder), key))):
            return spans is not None
        index = bisect_right(spans, span[0], key=lambda each: each[0])
        return index > 0 and span[1] <= spans[index - 1][1]
