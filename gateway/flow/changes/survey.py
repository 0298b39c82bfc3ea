"""The look-ups behind a blast radius. A survey makes each one once, however many changes need it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, NamedTuple, TypeVar

from gateway.kube.reader import Reader
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj, dig
from gateway.model.target import Resource

T = TypeVar("T")

_MOST = 20_000
_SECONDS = 20.0
# Records and views of other objects, which nobody misses.
_PASSING = frozenset({"events", "endpoints", "endpointslices"})


class Found(NamedTuple):
    objects: list[Obj]
    unknown: tuple[str, ...] = ()
    """What is missing from them."""


class Survey:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._answers: dict[Hashable, asyncio.Task[Any]] = {}
        self._slots = asyncio.Semaphore(8)

    async def objects(self, resource: Resource, namespace: str | None, *, metadata_only: bool = False) -> Found:
        async def look() -> Found:
            try:
                async with asyncio.timeout(_SECONDS), self._slots:
                    found = await self.reader.objects(resource, namespace, metadata_only=metadata_only, at_most=_MOST)
            except TimeoutError:
                return Found([], (resource.plural,))
            except Failure as failure:
                return Found([], () if failure.code is Code.NOT_FOUND else (resource.plural,))
            for obj in found:
                obj["kind"] = resource.kind
            return Found(found, (f"{resource.plural} past the first {_MOST:,}",) if len(found) >= _MOST else ())

        return await self._once((resource, namespace, metadata_only), look)

    async def everything(self, namespace: str | None) -> Found:
        """The metadata of all that is in a namespace, or in all of them."""

        async def look() -> Found:
            try:
                resources = await self.reader.namespaced_resources()
            except Failure:
                return Found([], ("the kinds that the cluster serves",))
            kept = (kind for kind in resources if kind.plural not in _PASSING and kind.group != "metrics.k8s.io")
            parts = await asyncio.gather(*(self.objects(kind, namespace, metadata_only=True) for kind in kept))
            return Found([obj for part in parts for obj in part.objects], sum((part.unknown for part in parts), ()))

        return await self._once(("everything", namespace), look)

    async def owned_by(self, uid: str, namespace: str | None) -> Found:
        """What the garbage collector deletes after this object: all that has no other owner left, at any depth."""
        everything = await self.everything(namespace)

        async def index() -> dict[str, list[Obj]]:
            children = defaultdict(list)
            for obj in everything.objects:
                for owner in _owners(obj):
                    children[owner].append(obj)
            return children

        children = await self._once(("children", namespace), index)
        gone, pending, owned = {uid}, [uid], []
        while pending:
            for child in children.get(pending.pop(), ()):
                if (own := child["metadata"]["uid"]) not in gone and gone.issuperset(_owners(child)):
                    gone.add(own)
                    pending.append(own)
                    owned.append(child)
        return Found(owned, everything.unknown)

    def _once(self, key: Hashable, look: Callable[[], Coroutine[Any, Any, T]]) -> Awaitable[T]:
        if key not in self._answers:
            self._answers[key] = asyncio.create_task(look())
        return self._answers[key]


def _owners(obj: Obj) -> list[str]:
    return [owner["uid"] for owner in dig(obj, "metadata", "ownerReferences") or ()]
