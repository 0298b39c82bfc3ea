"""Lists objects for the graph, within bounds. A loader makes each look-up once, however many changes need it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

from gateway import memory
from gateway.graph.edges import holders, owners
from gateway.kube.reader import Reader
from gateway.kube.together import AT_ONCE
from gateway.model.errors import OUTAGES, Code, Failure
from gateway.model.kubernetes.objects import Obj, uid_of
from gateway.model.kubernetes.resources import BUILT_IN_GROUPS
from gateway.model.target import Key, Resource, Target

T = TypeVar("T")

_MOST = 20_000
_SECONDS = 20.0
# Records and views of other objects, which nobody misses.
_PASSING = frozenset({"Event", "Endpoints", "EndpointSlice", "IPAddress"})
_STORES_NOTHING = ("metrics.k8s.io",)


class Node(NamedTuple):
    target: Target
    obj: Obj


Children = dict[str | Key, list[Node]]
"""By the UID of an owner, and by the key of a holder."""


class Found(NamedTuple):
    nodes: list[Node]
    unknown: tuple[str, ...] = ()
    """What is missing from them."""


class Family(NamedTuple):
    """Who goes with whom, in a namespace or in the whole cluster."""

    children: Children
    unknown: tuple[str, ...]
    in_doubt: frozenset[str]
    """The kinds that could not be listed, and those of objects that hang from something of such a kind."""


def children_of(nodes: Iterable[Node]) -> Children:
    children: Children = defaultdict(list)
    for node in nodes:
        parents: list[str | Key] = [*(owner["uid"] for owner in owners(node.obj)), *holders(node.target)]
        for parent in parents:
            children[parent].append(node)
    return children


class Loader:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._answers: dict[Hashable, asyncio.Task[Any]] = {}
        self.outage: Failure | None = None
        """Why a built-in kind could not be listed, if that may pass."""
        self.extensions: set[str] = set()
        """Of what is unknown, that which depends on something that runs in the cluster: a webhook, or another API."""
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def objects(
        self, resource: Resource, namespace: str | None, *, name: str | None = None, metadata_only: bool = False
    ) -> Found:
        """All of a kind, in a namespace or with None in all; or the one of that name, if it is there."""
        reader = self.reader

        async def look() -> Found:
            try:
                async with self._slots, memory.timeout(_SECONDS):
                    if name is None:
                        found = await reader.objects(resource, namespace, metadata_only=metadata_only, at_most=_MOST)
                    else:
                        found = list(filter(None, [await reader.find(reader.target(resource, namespace, name))]))
            except TimeoutError:
                return self._missed(resource, Failure(Code.TIMEOUT, f"Listing {resource.plural} took too long."))
            except Failure as failure:
                if failure.code is Code.BUSY:  # It would pass for a fact about the cluster, and be judged as one.
                    raise
                return Found([]) if failure.code is Code.NOT_FOUND else self._missed(resource, failure)
            nodes = [
                Node(Target(reader.id, resource, obj["metadata"].get("namespace", ""), obj["metadata"]["name"]), obj)
                for obj in found
            ]
            return Found(nodes, (f"{resource.plural} past the first {_MOST:,}",) if len(found) >= _MOST else ())

        return await self._once((resource, namespace, name, metadata_only), look)

    async def family(self, namespace: str | None) -> Family:
        """From the metadata of all that is in a namespace or, with None, in the cluster."""

        async def look() -> Family:
            catalog = await self._once("catalog", self.reader.catalog)
            listed = [
                kind
                for kind in catalog.collectable()
                if (kind.namespaced or not namespace) and kind.kind not in _PASSING
            ]
            parts = await asyncio.gather(*(self.objects(kind, namespace, metadata_only=True) for kind in listed))
            nodes = [node for part in parts for node in part.nodes]
            silent = sorted({group for group, _ in catalog.unavailable if not group.endswith(_STORES_NOTHING)})
            unlisted = {kind.kind for kind, part in zip(listed, parts, strict=True) if part.unknown}
            self.extensions.update(absent := [f"the kinds of {each}" for each in silent])
            unknown = *(each for part in parts for each in part.unknown), *absent
            children = children_of(nodes)
            return Family(children, unknown, frozenset(unlisted | _hanging(nodes, children, unlisted, silent)))

        return await self._once(("family", namespace), look)

    def _missed(self, resource: Resource, failure: Failure) -> Found:
        if resource.group not in BUILT_IN_GROUPS:
            self.extensions.add(resource.plural)
        elif failure.code in OUTAGES and getattr(failure, "status", None) != 500:
            self.outage = failure
        return Found([], (resource.plural,))

    def _once(self, key: Hashable, look: Callable[[], Coroutine[Any, Any, T]]) -> Awaitable[T]:
        if key not in self._answers:
            self._answers[key] = asyncio.create_task(look())
            # Its callers may have left, and a failure that nobody has fetched would be logged.
            self._answers[key].add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._answers[key]


def _hanging(nodes: list[Node], children: Children, kinds: set[str], groups: list[str]) -> set[str]:
    """The kinds of all that has an unseen owner of these kinds or groups, at any depth. Anything might own that one."""
    seen = {uid_of(node.obj) for node in nodes}
    pending = [
        node
        for node in nodes
        for owner in owners(node.obj)
        if owner["uid"] not in seen and (owner["kind"] in kinds or owner["apiVersion"].rpartition("/")[0] in groups)
    ]
    found: dict[Key, str] = {}
    while pending:
        target, obj = pending.pop()
        if target.key not in found:
            found[target.key] = target.resource.kind
            pending += [*children.get(uid_of(obj) or "", ()), *children.get(target.key, ())]
    return set(found.values())
