"""What a step waits for between its writes: a server's pause, and an object to go."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from gateway.kube.errors import ClusterRefused, ClusterUnanswered
from gateway.kube.reader import Reader
from gateway.model.errors import OUTAGES, Code, Failure
from gateway.model.kubernetes.objects import Obj, dig, uid_of
from gateway.model.target import Target

_AFTER_GRACE_SECONDS = 30
"""For the kubelet to kill a pod, unmount its volumes, and say so."""


class Waits:
    def __init__(self, interrupt: Callable[[], None]) -> None:
        """`interrupt` raises if the plan must stop."""
        self._interrupt = interrupt

    async def pause(self, seconds: float) -> None:
        """A server may ask for a long one, and a cancel must not wait for that."""
        while True:
            await asyncio.sleep(min(seconds, 1))
            self._interrupt()
            if (seconds := seconds - 1) <= 0:
                return

    async def until_gone(self, reader: Reader, removed: Sequence[tuple[Target, Obj | None]], deadline: float) -> None:
        """A pod gets its whole grace period, even past the deadline. A new object of the name is not waited for."""
        started = time.monotonic()

        async def pending(target: Target, uid: str | None) -> tuple[str, float]:
            live = await reader.find(target)
            if live is None or uid_of(live) != uid:
                return "", deadline
            held, grace = live["metadata"].get("finalizers"), live["metadata"].get("deletionGracePeriodSeconds")
            what = f"{target} is still terminating"
            if grace and (node := dig(live, "spec", "nodeName")):
                what += f": its node {node} has not reported that it stopped, and may be down"
            elif held:
                what += f", held by the finalizers {', '.join(held)}"
            return what, max(deadline, started + grace + _AFTER_GRACE_SECONDS) if grace else deadline

        for target, obj in removed:
            await self._until(partial(pending, target, uid_of(obj)), deadline)

    async def _until(self, pending: Callable[[], Awaitable[tuple[str, float]]], deadline: float) -> None:
        """`pending` says what is still awaited, if anything, and until when."""
        delay = 0.05
        while True:
            try:
                what, deadline = await pending()
            except (ClusterRefused, ClusterUnanswered) as failure:
                if failure.code not in OUTAGES:
                    raise
                what = failure.message.rstrip(".")
            if not what:
                return
            if time.monotonic() >= deadline:
                raise Failure(Code.TIMEOUT, f"{what}. The plan stopped here.")
            await self.pause(delay)
            delay = min(delay * 1.5, 1)
