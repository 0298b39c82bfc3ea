"""Rehearses changes on the real API server: concurrently where they are independent, else on top of each other."""

import asyncio
import re
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from gateway.flow.changes import ownership, secrecy
from gateway.flow.changes.placeholders import assigned, well_typed
from gateway.flow.changes.references import containers, is_new, must_run_first, references
from gateway.flow.changes.stage import Stage
from gateway.kube.errors import ClusterRefused
from gateway.kube.writer import Reply
from gateway.model.change import REMOVALS, Action, Change, Effect, Method, Ref, Rehearsal
from gateway.model.edits.diff import ABSENT, Mark
from gateway.model.edits.patches import merged, patched, with_parents
from gateway.model.errors import Code, Failure, invalid
from gateway.model.kubernetes.objects import LAST_APPLIED, REVISION, Obj, dig, uid_of, version_of
from gateway.model.kubernetes.resources import CRDS, DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS
from gateway.model.target import Key
from gateway.worker import in_thread_if_large

ATTEMPTS = 20
"""How often a request is repeated while others keep changing its object. A rollout in progress takes about five."""
_AT_ONCE = 12
_BY_UID_ALONE = (Method.EVICT, Method.FORCE_EVICT)
# Admission refuses with 403 too, in words of its own.
_BY_RBAC = re.compile(r'" cannot \w+ resource "|attempting to grant RBAC permissions')


class Job(NamedTuple):
    ref: Ref
    change: Change
    stage: Stage
    known: Obj | Mark | None = ABSENT
    """The object as it was last seen. It saves a read: if it is out of date, the pinned request is refused."""


class Failed(Failure):
    """A rehearsal failed. `live` is the object that it was tried on, or ABSENT if that could not be read."""

    def __init__(self, job: Job, cause: Failure, live: Obj | Mark | None, planned: Obj | None = None) -> None:
        states = live if isinstance(live, dict) else None, planned
        message = secrecy.Scrubber(job.change, job.stage.masks, *states).error(cause)
        code = cause.code
        if isinstance(cause, ClusterRefused) and _is_verdict(cause):
            by_rbac = cause.status == 403 and _BY_RBAC.search(cause.detail)
            code = Code.FORBIDDEN if by_rbac else Code.DRY_RUN_FAILED
            message = f"The cluster refused the change to {job.change.target}: {message.rstrip('. ')}."
        super().__init__(code, message)
        self.ref, self.live, self.cause = job.ref, live, cause


def _is_verdict(refusal: ClusterRefused) -> bool:
    """Whether it is about the change. The API server answers a misspelt field in an apply with a 500."""
    if refusal.status == 500:
        return refusal.details.get("kind") == "Status"
    return refusal.code not in (Code.CLUSTER_UNREACHABLE, Code.TIMEOUT)


async def rehearse(jobs: Sequence[Job], planned: Mapping[Key, Rehearsal], *, explain: bool) -> list[Rehearsal]:
    """Rehearse in the light of what is `planned`: the last change to each object that will have run by then.

    With `explain`, also look for what only a proposal needs: an apply's surprises, and a dependent change's typos.
    """
    slots = asyncio.Semaphore(_AT_ONCE)
    latest: dict[Key, asyncio.Task[Rehearsal]] = {}

    async def one(job: Job, keys: list[Key], awaited: Mapping[Key, Awaitable[Rehearsal]]) -> Rehearsal:
        earlier = {key: planned[key] for key in keys if key in planned}
        earlier |= {key: await task for key, task in awaited.items()}
        async with slots:
            return await _Rehearser(job, earlier, explain=explain).run()

    tasks = []
    for job in jobs:
        keys = [job.change.target.key, *references(job.change)]
        tasks.append(asyncio.create_task(one(job, keys, {key: latest[key] for key in keys if key in latest})))
        latest[keys[0]] = tasks[-1]
    try:
        return [await task for task in tasks]
    finally:
        for task in tasks:
            if not task.cancel() and not task.cancelled():
                task.exception()


class _Rehearser:
    def __init__(self, job: Job, earlier: dict[Key, Rehearsal], *, explain: bool) -> None:
        self._job, self._change, self._stage, self._explain = job, job.change, job.stage, explain
        self._previous = earlier.pop(job.change.target.key, None)
        self._referred = earlier
        self._first = [each for each in earlier.values() if must_run_first(each)]
        self._live: Obj | Mark | None = ABSENT

    async def run(self) -> Rehearsal:
        try:
            self._check_order()
            previous = self._previous
            if self._first or (previous and (previous.deferred or is_new(previous) or previous.effect.after is None)):
                return await self._deferred(await self._by_then())
            return await self._rehearsed()
        except Failure as failure:
            planned = self._previous.effect.after if self._previous else None
            load = self._change.body, planned, self._live
            raise await in_thread_if_large(load, Failed, self._job, failure, self._live, planned) from None

    def _check_order(self) -> None:
        change, left = self._change, self._previous and self._previous.effect.after
        for key in containers(change.target):
            holder = self._referred.get(key)
            if holder and holder.action is Action.DELETE and change.method not in REMOVALS:
                raise invalid(f"{change.target} needs {holder.target}, which step {holder.ref[0]} deletes.")
        if left and change.method is Method.APPLY:
            raise invalid(
                f"An apply can't follow another change to {change.target} in one plan. "
                "Put the apply first, or make this change with `patch_k8s`."
            )
        if left and left.get("apiVersion") != change.target.resource.api_version and change.method not in REMOVALS:
            raise invalid(f"The plan changes {change.target} under two API versions. Use the cluster's preferred one.")

    async def _read(self) -> Obj | None:
        live = await self._stage.reader.find(self._change.target)
        meant = dig(self._change.body, "preconditions", "uid") if self._change.method in REMOVALS else None
        self._live = live = None if meant and meant != uid_of(live) else live
        return live

    async def _by_then(self) -> Obj | None:
        """The object as the plan's earlier changes will leave it."""
        if self._previous:
            return _unborn(self._previous) if is_new(self._previous) else self._previous.effect.after
        holders = (self._referred.get(key) for key in containers(self._change.target))
        return None if any(holder and is_new(holder) for holder in holders) else await self._read()

    async def _deferred(self, before: Obj | None) -> Rehearsal:
        """The change as submitted, since the cluster can't rehearse it yet."""
        change, after = self._change, None
        await self._require(before)
        if change.method in (Method.APPLY, Method.MERGE_PATCH):
            after = merged(before, change.body)
        elif before is not None and change.method not in REMOVALS:
            fills = change.method is Method.PUT_FIELDS
            after = patched(before, with_parents(change.body, before) if fills else change.body)
        if after is not None and dig(after, "metadata", "name") != change.target.name:
            raise Failure(Code.DRY_RUN_FAILED, f"A patch can't change the name of {change.target}, or remove it.")
        if self._explain and after is not None and not uid_of(before):
            await self._check_fields(after)
        effect, warnings = Effect(before=before, after=after), []
        if self._explain and uid_of(before) and change.method is Method.APPLY:
            warnings = await in_thread_if_large(
                (before, after), ownership.unrehearsed_removals, change, effect, self._stage.masks
            )
        return self._result(effect, warnings, deferred=True)

    async def _check_fields(self, new: Obj) -> None:
        """The API server checks names and types before it looks for what an object needs, so a typo is found now."""
        if any(each.target.resource == CRDS for each in self._first):
            return
        try:
            await self._stage.writer.rehearse(self._change.replace(method=Method.APPLY, body=well_typed(new)), None)
        except ClusterRefused as refusal:
            if "failed to create typed patch object" in refusal.detail:
                raise

    async def _require(self, before: Obj | None) -> None:
        if before is not None:
            if self._change.method not in REMOVALS:
                load = before, self._change.body
                await in_thread_if_large(load, secrecy.refuse_probing, self._change, before, self._stage.masks)
        elif self._change.method not in (Method.APPLY, *REMOVALS):
            raise Failure(Code.NOT_FOUND, f"{self._change.target} does not exist, or won't by then. Create it first.")

    async def _rehearsed(self) -> Rehearsal:
        change, known = self._change, self._job.known
        pinned = change.method is Method.APPLY or (known is not None and change.method not in _BY_UID_ALONE)
        if not isinstance(known, Mark) and pinned and not self._previous:
            with suppress(ClusterRefused):
                return await self._attempt(known)
        for attempt in range(ATTEMPTS):
            live = await self._read()
            try:
                return await self._attempt(live)
            except ClusterRefused as refusal:
                # Any refusal may only mean that the object has just changed, or gone.
                stale = refusal.status == 409 or version_of(await self._read()) != version_of(live)
                if not stale or attempt == ATTEMPTS - 1:
                    raise
        raise AssertionError("the last attempt returns or raises")

    async def _attempt(self, live: Obj | None) -> Rehearsal:
        change, earlier = self._change, self._previous.effect if self._previous and live else None
        before = earlier.after if earlier else live
        await self._require(before)
        if before is None and change.method in REMOVALS:
            return self._result(Effect(before=None, after=None), ["It does not exist, so there is nothing to do."])
        if change.method is Method.APPLY and dig(live, "metadata", "deletionTimestamp"):
            raise Failure(Code.DRY_RUN_FAILED, f"{change.target} is being deleted. Apply it once it is gone.")
        reply = await self._dry_run(live, earlier.after if earlier else None)
        effect = Effect(before=before, after=reply.after, assigned=assigned(change, before, reply.after, earlier))
        scrubber = secrecy.Scrubber(change, self._stage.masks, live, earlier.after if earlier else None)
        warnings = (
            await in_thread_if_large((before, reply.after), scrubber.texts, reply.warnings) if reply.warnings else []
        )
        private: list[str] = []
        if self._explain and before and change.method is Method.APPLY:
            public, private = await in_thread_if_large(
                (before, reply.after), ownership.surprises, change, effect, self._stage.masks
            )
            warnings += public
        return self._result(effect, warnings).replace(private_warnings=tuple(private))

    async def _dry_run(self, live: Obj | None, on: Obj | None) -> Reply:
        try:
            return await self._stage.writer.rehearse(self._change, live, on=on)
        except ClusterRefused as refusal:
            if self._change.method is Method.EVICT and refusal.status == 429:
                return Reply(None, ())  # A budget blocks it for now, which its blast radius will say.
            if self._change.method is Method.JSON_PATCH and refusal.status == 422:
                patched(on or live or {}, self._change.body)  # The server doesn't say which operation failed.
            raise

    def _result(self, effect: Effect, warnings: Sequence[str], *, deferred: bool = False) -> Rehearsal:
        needs = [*self._first, *filter(None, [self._previous])]
        return Rehearsal(
            ref=self._job.ref,
            change=self._change,
            action=REMOVALS.get(self._change.method) or (Action.CREATE if effect.before is None else Action.UPDATE),
            effect=effect,
            deferred=deferred,
            needs=tuple(sorted(each.ref for each in needs)),
            warnings=(*self._change.warnings, *warnings, *_unshown(self._change, effect)),
        )


def _unshown(change: Change, effect: Effect) -> Iterator[str]:
    """What a patch does to the annotations that a diff leaves out, for instance by replacing them all."""
    for name in (REVISION, LAST_APPLIED) if change.method in (Method.JSON_PATCH, Method.MERGE_PATCH) else ():
        old, new = (dig(side, "metadata", "annotations", name) for side in (effect.before, effect.after))
        if old != new:
            yield f"It also {'removes' if new is None else 'sets'} the annotation {name}, which the diff leaves out."


def _unborn(earlier: Rehearsal) -> Obj:
    """An object that the plan creates, which has no identity yet."""
    obj = earlier.effect.sides[1] or {}
    fills: Obj = {"metadata": {"uid": None, "creationTimestamp": None}}
    if earlier.target.resource in (DEPLOYMENTS, STATEFUL_SETS, REPLICA_SETS) and dig(obj, "spec", "replicas") is None:
        # The server's default. Without it a scale to zero would pass the review unmarked, and be stopped at execution.
        fills["spec"] = {"replicas": 1}
    return dict(merged(obj, fills))
