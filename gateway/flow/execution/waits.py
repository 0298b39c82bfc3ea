"""What a running plan waits for: an object to go, and a workload to roll out."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from gateway.kube.errors import ClusterRefused, ClusterUnanswered
from gateway.kube.reader import Reader
from gateway.model.change import Rehearsal
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import uid_of
from gateway.model.kubernetes.resources import WORKLOADS
from gateway.model.kubernetes.workloads import rollout


class Waits:
    def __init__(self, interrupt: Callable[[], None]) -> None:
        """`interrupt` raises if the plan must stop."""
        self._interrupt = interrupt

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        self._interrupt()

    async def until_gone(self, reader: Reader, removed: Sequence[Rehearsal], deadline: float) -> None:
        """A new object under the same name is not waited for."""
        left = list(reversed(removed))

        async def pending() -> str:
            while left:
                target, uid = left[-1].target, uid_of(left[-1].effect.before)
                if (live := await reader.find(target)) and uid_of(live) == uid:
                    held = ", ".join(live["metadata"].get("finalizers", ()))
                    return f"{target} is still terminating" + (f", held by the finalizers {held}" if held else "")
                left.pop()
            return ""

        await self._until(pending, deadline)

    async def until_rolled_out(self, reader: Reader, changes: Sequence[Rehearsal], seconds: int) -> None:
        left = [each.target for each in changes if each.effect.after and each.target.resource in WORKLOADS.values()]

        async def pending() -> str:
            while left:
                state = rollout(await reader.get(left[-1]))
                if state.stuck:
                    raise Failure(
                        Code.TIMEOUT, f"{left[-1]} will not roll out: {state.message} Try `diagnose_workload`."
                    )
                if not state.done:
                    return f"{left[-1]} has not rolled out in {seconds} s ({state.message.rstrip('.')})"
                left.pop()
            return ""

        await self._until(pending, time.monotonic() + seconds)

    async def _until(self, pending: Callable[[], Awaitable[str]], deadline: float) -> None:
        delay = 0.05
        while True:
            try:
                what = await pending()
            except (ClusterRefused, ClusterUnanswered) as failure:
                if failure.code not in (Code.CLUSTER_UNREACHABLE, Code.TIMEOUT):
                    raise
                what = failure.message.rstrip(".")
            if not what:
                return
            if time.monotonic() >= deadline:
                raise Failure(Code.TIMEOUT, f"{what}. The plan stopped here; what it had written stays.")
            await self.pause(delay)
            delay = min(delay * 1.5, 1)
