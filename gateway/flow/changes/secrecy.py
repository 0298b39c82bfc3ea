"""Keeps a write from becoming a way to read, or to confirm a guess at, a masked value."""

import base64
import binascii
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress

import jsonpatch
import orjson

from gateway.kube.errors import Refused
from gateway.model import resources as kinds
from gateway.model.change import Change, Method
from gateway.model.errors import Code, Failure, invalid
from gateway.model.masks import MARKERS, REDACTED, Masks
from gateway.model.objects import LAST_APPLIED, Obj, canonical, clone, dig, strings
from gateway.model.patches import merged, patched

_MARKER = re.compile(rf"(?:^|[:=])(?:{'|'.join(MARKERS)})(?:$|[@&;\s\"'])")
_QUOTED_VALUE = re.compile(r'((?:Invalid|Unsupported|Duplicate) value: )("(?:[^"\\]|\\.)*+"|[\w.*&]*+[\[{(].*[\]})])')
# These quote only the names in the request. Masking one would tell the agent that it had spelled out a secret.
_NAMES_ONLY = re.compile(r'(unknown field "(?:[^"\\]|\\.)*+"|\S+: field not declared in schema)')
_LONGEST_QUOTE = 200
_LONGEST_MESSAGE = 1500


def refuse_markers(change: Change) -> None:
    if any("<redacted" in text and _MARKER.search(text) for text in strings(change.body)):
        raise invalid(
            f"The change to {change.target} holds {REDACTED}, which would overwrite the real value. "
            "Leave masked values out: patch only what should change, with `patch_k8s`."
        )


def refuse_probing(change: Change, before: Obj, masks: Masks) -> None:
    """Try the change on a copy whose masked values are tracers, so that the verdict can't depend on the real ones."""
    of = change.target.resource.type
    frozen = before.get("immutable") is True or of in (kinds.PODS.type, kinds.JOBS.type)
    if change.method is not Method.JSON_PATCH and not frozen:
        return
    tracer, traced = secrets.token_hex(16), clone(before)
    for spot in list(masks.spots(traced, of)):
        spot.cover(tracer)
    count = canonical(traced).count(tracer.encode())
    if dig(traced, "metadata", "annotations", LAST_APPLIED):
        traced["metadata"]["annotations"][LAST_APPLIED] = tracer
    elif not count:
        return
    if change.method is Method.JSON_PATCH:
        after = _traced_patch(change, traced, tracer)
        if tracer.encode() in canonical(masks.hidden(after, of)):
            raise _denied(change, "would put a masked value where it is no longer masked")
    else:
        after = merged(traced, change.body) if isinstance(change.body, dict) else traced
    if frozen and count:
        kept = sum(tracer in spot.secrets for spot in masks.spots(after, of))
        sent = isinstance(change.body, dict) and any(masks.spots(change.body, of))
        if sent or kept < sum(tracer in spot.secrets for spot in masks.spots(traced, of)):
            raise _denied(change, "sets a masked value that can't be changed; to replace it, delete the object first")


def _traced_patch(change: Change, traced: Obj, tracer: str) -> Obj:
    for index, operation in enumerate(change.body):
        if operation["op"] == "test":
            tested = jsonpatch.JsonPointer(operation["path"]).resolve(patched(traced, change.body[:index]), None)
            if tracer.encode() in canonical(tested):
                raise _denied(change, "tests a masked value, which would confirm a guess")
    return patched(traced, change.body)


def _denied(change: Change, what: str) -> Failure:
    return Failure(Code.POLICY_DENIED, f"The change to {change.target} {what}. Nothing was sent.")


class Scrubber:
    """Masks what the API server says about a change. Its errors and warnings can quote the whole object."""

    def __init__(self, change: Change, before: Obj | None, masks: Masks) -> None:
        self._change, self._before, self._masks = change, before, masks

    def error(self, failure: Failure) -> str:
        if not isinstance(failure, Refused):
            return failure.message
        causes = dig(failure.details, "details", "causes") if failure.status == 422 else None
        if causes and all(cause.get("field") for cause in causes):
            texts = self.texts(cause.get("message", "") for cause in causes[:10])
            return "; ".join(f"{cause['field']}: {text}" for cause, text in zip(causes, texts, strict=False))
        return self.texts([failure.detail])[0]

    def texts(self, texts: Iterable[str]) -> list[str]:
        texts = list(texts)
        forms = sorted(set(self._forms()), key=len, reverse=True) if texts else []
        return [_scrubbed(text, forms) for text in texts]

    def _forms(self) -> Iterator[str]:
        of, body = self._change.target.resource.type, self._change.body
        objects = [self._before or {}, body if isinstance(body, dict) else {}]
        if isinstance(body, list) and self._before:
            for operation in body:
                with suppress(Failure):
                    objects.append(patched(objects[-1] or self._before, [operation]))
                del objects[2:-1]
        for obj in objects:
            for spot in self._masks.spots(obj, of):
                for secret in spot.secrets:
                    yield from _spellings(str(secret))


def _spellings(secret: str) -> Iterator[str]:
    plain = [secret, base64.b64encode(secret.encode()).decode()]
    with suppress(binascii.Error, ValueError):
        plain.append(base64.b64decode(secret, validate=True).decode())
    for text in plain:
        escaped = orjson.dumps(text).decode()[1:-1]
        for form in (text, escaped, *text.splitlines()):
            if form.strip():
                yield form if len(form) > 3 else f'"{form}"'


def _scrubbed(text: str, forms: list[str]) -> str:
    def elided(match: re.Match[str]) -> str:
        return match[1] + REDACTED if forms or len(match[2]) > _LONGEST_QUOTE else match[0]

    # What follows the first line of a refused update is a diff of the object.
    text = _QUOTED_VALUE.sub(elided, re.split(r"\n(?:@@|[-+ \u00a0]\s)", text, maxsplit=1)[0])
    parts = _NAMES_ONLY.split(text[: 4 * _LONGEST_MESSAGE + max(map(len, forms), default=0)])
    for index in range(0, len(parts), 2):
        for form in forms:
            parts[index] = parts[index].replace(form, REDACTED)
    return "".join(parts)[:_LONGEST_MESSAGE]
