"""Checks the next few changes together, so that a large plan doesn't wait for one rehearsal at a time.

A write is pinned to the version of the object that its check saw, so a check can't be overtaken by an edit to that
object. It is also thrown away once it is two seconds old, when the policy changes, and after any write that could
alter how the API server admits the next one.
"""

import time
from collections.abc import Callable, Iterable, Sequence

from gateway.flow.execution.check import Checker
from gateway.model.change import Ref, Rehearsal

_FRESH_SECONDS = 2.0
_MOST = 100

# Built-in groups, less the kinds in them that admission reads. Any other kind might configure a webhook.
_PLAIN_GROUPS = frozenset({"", "apps", "batch", "autoscaling", "policy", "networking.k8s.io"})
_READ_BY_ADMISSION = frozenset({"Namespace", "LimitRange", "ServiceAccount", "IngressClass"})


class Lookahead:
    def __init__(self, checker: Checker, revision: Callable[[], str]) -> None:
        self._checker, self._revision = checker, revision
        self._fresh: dict[Ref, Rehearsal] = {}
        self._as_of = 0.0, ""

    async def check_all(self, approved: Sequence[Rehearsal]) -> None:
        """Check a whole plan, so that a stale one changes nothing."""
        as_of = time.monotonic(), self._revision()
        fresh = await self._checker.check(approved)
        self._keep(fresh[: len(_window(approved))], as_of)

    def take(self, ref: Ref) -> Rehearsal | None:
        if time.monotonic() - self._as_of[0] > _FRESH_SECONDS or self._revision() != self._as_of[1]:
            self.forget()
        return self._fresh.pop(ref, None)

    async def check_next(self, upcoming: Iterable[Rehearsal]) -> Rehearsal:
        """The fresh rehearsal of the first change. Those that can be checked along with it are kept for `take`."""
        as_of = time.monotonic(), self._revision()
        first, *rest = await self._checker.check(_window(upcoming))
        # On a slow cluster, a check that took longer than it may be kept would only ever be thrown away.
        self._keep(rest, (time.monotonic(), as_of[1]))
        return first

    def forget(self) -> None:
        self._fresh = {}

    def _keep(self, fresh: Iterable[Rehearsal], as_of: tuple[float, str]) -> None:
        self._fresh, self._as_of = {each.ref: each for each in fresh}, as_of


def _window(upcoming: Iterable[Rehearsal]) -> list[Rehearsal]:
    window: dict[Ref, Rehearsal] = {}
    for each in upcoming:
        if len(window) == _MOST or any(ref in window for ref in each.needs):
            break
        window[each.ref] = each
        if each.target.resource.group not in _PLAIN_GROUPS or each.target.resource.kind in _READ_BY_ADMISSION:
            break
    return list(window.values())
