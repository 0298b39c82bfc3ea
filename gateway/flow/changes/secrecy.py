"""Keeps a write from becoming a way to read, or to confirm a guess at, a masked value."""

import base64
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import orjson

from gateway.kube.errors import ClusterRefused
from gateway.model.change import REMOVALS, Change, Method
from gateway.model.edits.diff import COUNTERS, content
from gateway.model.edits.patches import merged, patched, with_parents
from gateway.model.errors import Code, Failure, invalid
from gateway.model.kubernetes import resources as kinds
from gateway.model.kubernetes.objects import Obj, canonical, clone, dig, strings
from gateway.model.masks import MARKERS, REDACTED, Masks, Span, covered

# The API server takes a write to these only if their env vars stay the same, which would confirm a guess.
_FROZEN = frozenset(kind.type for kind in (kinds.PODS, kinds.JOBS, kinds.CONTROLLER_REVISIONS))
_ENCODED_MARKERS = frozenset(base64.b64encode(marker.encode()).decode() for marker in MARKERS)

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_QUOTED_VALUE = re.compile(rf"((?:Invalid|Unsupported|Duplicate) value: )({_STRING}|[\w.*&]*+[\[{{(].*+)")
_GO_VALUE = re.compile(r"(, got )(?:&|map\[|\[).*+")
# What follows a dump of a value is the server's explanation.
_AFTER_DUMP = re.compile(r"[\]})](: [^\[\]{}\"]++)$")
# What follows the first line of a refused update is a diff of the object.
_DIFF = re.compile(r"\n(?:@@|[-+ \u00a0]\s)")
_LONGEST_QUOTE = 200
_LONGEST_MESSAGE = 1500
_SHORTEST_BARE = 4


def _from_agent(change: Change) -> bool:
    return change.method is not Method.PUT_FIELDS and not change.restores


def refuse_markers(change: Change) -> None:
    for text in strings(change.body) if _from_agent(change) else ():
        if text in _ENCODED_MARKERS or any(marker in text for marker in MARKERS):
            raise invalid(
                f"The change to {change.target} holds {REDACTED}, which would overwrite the real value. "
                "Leave masked values out: patch only what should change, with `patch_k8s`."
            )


def refuse_probing(change: Change, before: Obj, masks: Masks) -> None:
    """Try the change on a copy whose masked values are tracers, so that the verdict can't depend on the real ones."""
    if not _from_agent(change):
        return
    of, tracer, traced = change.target.resource.type, secrets.token_hex(16), clone(before)
    if not (spots := masks.spots(traced, of)):
        return
    for spot in spots:
        spot.cover(tracer)

    def read(operation: Obj, value: Any) -> None:
        if tracer.encode() in canonical(value):
            raise _denied(
                change,
                f"has a `{operation['op']}` that reads a masked value, or a field that shows whether one has changed. "
                "Name a path that holds neither",
            )

    if change.method is Method.JSON_PATCH:
        _trace_telltales(traced["metadata"], tracer)
        after = patched(traced, change.body, read)
    else:
        after = clone(merged(traced, change.body))
    frozen, spots = before.get("immutable") is True or of in _FROZEN, masks.spots(after, of)
    if frozen and any(secret != tracer for spot in spots for secret in spot.secrets):
        raise _denied(change, "sets a masked value that can't be changed. To replace it, delete the object first")
    for spot in spots:
        spot.cover(REDACTED)
    shown = content(after) if isinstance(after.get("metadata"), dict) else after
    if tracer.encode() in canonical(shown):
        raise _denied(change, "would leave a masked value where it is no longer masked. Set a new value there too")


def _trace_telltales(metadata: Obj, tracer: str) -> None:
    """On top of an earlier step, these show whether that step changed a value."""
    metadata |= {"generation": tracer, "managedFields": tracer}
    for name in COUNTERS:
        if dig(metadata, "annotations", name):
            metadata["annotations"][name] = tracer


def _denied(change: Change, what: str) -> Failure:
    return Failure(Code.POLICY_DENIED, f"The change to {change.target} {what}.")


class Scrubber:
    """Masks what the API server says about a change. Its errors and warnings can quote the whole object.

    Where the server is known to quote a value, that is cut whatever it is. In the rest, such as a webhook's words, the
    masked values are looked for: but not one that also stands unmasked in the object or the request, where the gap
    would tell the agent that it had guessed right.
    """

    def __init__(self, change: Change, masks: Masks, *states: Obj | None) -> None:
        """`states` are the object as it is and, if they differ, as the plan's earlier steps will leave it."""
        self._change, self._masks = change, masks
        self._states = [state for state in states if state]

    def error(self, failure: Failure) -> str:
        if not isinstance(failure, ClusterRefused):
            return failure.message
        causes = dig(failure.details, "details", "causes") if failure.status == 422 else None
        if causes and all(cause.get("field") for cause in causes):
            return "; ".join(f"{cause['field']}: {self._scrubbed(cause.get('message', ''))}" for cause in causes[:10])
        return self._scrubbed(failure.detail)

    def texts(self, texts: Iterable[str]) -> list[str]:
        return [self._scrubbed(text) for text in texts]

    def _scrubbed(self, text: str) -> str:
        forms, public = self._known

        def elided(match: re.Match[str]) -> str:
            if not forms and len(match[2]) <= _LONGEST_QUOTE:
                return match[0]
            explanation = _AFTER_DUMP.search(match[2][-_LONGEST_MESSAGE:]) if match[2][0] != '"' else None
            return match[1] + REDACTED + (explanation[1] if explanation else "")

        text = _QUOTED_VALUE.sub(elided, _DIFF.split(text, maxsplit=1)[0])
        text = _GO_VALUE.sub(r"\1another type", text) if forms else text
        spans: list[Span] = []
        for form in forms:
            if (found := list(_occurrences(form, text))) and not any(form in each for each in public):
                spans += found
        end = max([_LONGEST_MESSAGE, *(end for _, end in spans)])
        return covered(text[:end], spans, REDACTED)

    @cached_property
    def _known(self) -> tuple[set[str], list[str]]:
        """The spellings of every masked value, and all the text that is not masked."""
        change, values, objects = self._change, [], [*self._states]
        before = objects[-1] if objects else {}
        if isinstance(change.body, list):
            objects.append({"paths": [[each.get("path"), each.get("from")] for each in change.body]})
            try:
                fills = change.method is Method.PUT_FIELDS
                objects.append(patched(before, with_parents(change.body, before) if fills else change.body))
            except Failure:
                # Then there is no telling where its values land.
                values += [each.get("value") for each in change.body]
        elif change.method not in REMOVALS:
            objects += [change.body, merged(before, change.body)]
        copies = [clone(obj) for obj in objects]
        for copy in copies:
            for spot in self._masks.spots(copy, change.target.resource.type):
                values += spot.secrets
                spot.cover("")
        texts = {*strings(values), *(str(value) for value in values if type(value) in (int, float))}
        public = [orjson.dumps(copies).decode(), "\n".join(strings(copies))]
        return {form for text in texts for form in _spellings(text)}, public


def _spellings(secret: str) -> Iterator[str]:
    plain = [secret, base64.b64encode(secret.encode()).decode()]
    with suppress(ValueError):
        plain.append(base64.b64decode(secret, validate=True).decode())
    for text in plain:
        for form in {text, orjson.dumps(text).decode()[1:-1], *text.splitlines()}:
            if form := form.strip():
                yield form if len(form) >= _SHORTEST_BARE else f'"{form}"'


def _occurrences(form: str, text: str) -> Iterator[Span]:
    """Those that begin in the part which is kept, so that the cost doesn't grow with the message."""
    end = 0
    while (start := text.find(form, end, _LONGEST_MESSAGE + len(form))) >= 0:
        yield start, (end := start + len(form))
