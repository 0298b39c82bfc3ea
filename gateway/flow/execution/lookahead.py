"""Checks the next few changes together, so that a large plan doesn't wait for one rehearsal at a time.

A check made ahead is as good as one made just before the write, because:

- the write is pinned to the version of the object that the check saw, so no edit to that object can overtake it;
- changes are checked together only if the earlier ones have no bearing on the later (see `_family`);
- it is thrown away after two seconds, after any wait, and when the policy changes;
- the policy is asked again as each step begins.
"""

import time
from collections.abc import Callable, Iterable, Sequence

from gateway.flow.execution.check import Checker, Halt
from gateway.model.change import REMOVALS, Ref, Rehearsal
from gateway.model.errors import Code

_FRESH_SECONDS = 2.0
_MOST = 100

# Built-in groups. A kind of any other group might configure admission.
_PLAIN_GROUPS = frozenset({"", "apps", "batch", "autoscaling", "policy", "networking.k8s.io"})
_READ_BY_ADMISSION = frozenset({"Namespace", "LimitRange", "ServiceAccount", "IngressClass"})
_READ_BY_WEBHOOKS = frozenset({"ConfigMap", "Secret"})


class Lookahead:
    def __init__(self, checker: Checker, revision: Callable[[], str]) -> None:
        self._checker, self._revision = checker, revision
        self._fresh: dict[Ref, Rehearsal] = {}
        self._checked_at, self._checked_under = 0.0, ""

    async def check_all(self, approved: Sequence[Rehearsal]) -> None:
        """Check a whole plan, so that a stale one changes nothing."""
        started, revision = time.monotonic(), self._revision()
        fresh = await self._checker.check(approved)
        self._keep(fresh[: len(_window(approved))], started, revision)

    async def begin_step(self, first: Rehearsal) -> None:
        """No step begins while the policy is silent, nor on the word of a policy that has been replaced."""
        if await self._checker.admit(first) != self._checked_under:
            self.forget()

    def take(self, ref: Ref) -> Rehearsal | None:
        if time.monotonic() - self._checked_at > _FRESH_SECONDS or self._revision() != self._checked_under:
            self.forget()
        return self._fresh.pop(ref, None)

    async def check_next(self, upcoming: Iterable[Rehearsal]) -> Rehearsal:
        """The fresh rehearsal of the first change. Those that can be checked along with it are kept for `take`."""
        revision, window = self._revision(), _window(upcoming)
        while True:
            try:
                first, *rest = await self._checker.check(window)
            except Halt as halt:
                if halt.ref == window[0].ref or halt.code is Code.DRIFTED:
                    raise
                # A later change's trouble may have passed by its turn.
                window = [each for each in window if each.ref < halt.ref]
            else:
                # Timed from now: on a slow cluster, they would otherwise only ever be thrown away.
                self._keep(rest, time.monotonic(), revision)
                return first

    def forget(self) -> None:
        self._fresh = {}

    def _keep(self, fresh: Iterable[Rehearsal], checked_at: float, revision: str) -> None:
        self._fresh = {each.ref: each for each in fresh}
        self._checked_at, self._checked_under = checked_at, revision


def _window(upcoming: Iterable[Rehearsal]) -> list[Rehearsal]:
    """The first change, and those in a row after it that are of its family and need none of the others."""
    window: dict[Ref, Rehearsal] = {}
    family = None
    for each in upcoming:
        unlike = family is None or _family(each) != family
        if window and (unlike or len(window) == _MOST or any(ref in window for ref in each.needs)):
            break
        window[each.ref], family = each, _family(each)
    return list(window.values())


def _family(change: Rehearsal) -> tuple[bool, bool] | None:
    """None for a change that is checked by itself.

    Removals keep apart from writes, which can add to what a delete takes with it. ConfigMaps and Secrets keep apart
    from the kinds that a webhook might mutate as they say.
    """
    resource = change.target.resource
    if resource.group not in _PLAIN_GROUPS or resource.kind in _READ_BY_ADMISSION:
        return None
    return change.change.method in REMOVALS, resource.kind in _READ_BY_WEBHOOKS
