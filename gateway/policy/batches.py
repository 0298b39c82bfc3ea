"""Cuts a step's changes into questions of a size that keeps OPA's memory flat, and joins the answers."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Sequence

import orjson

from gateway.model.decision import ChangesDecision
from gateway.model.kubernetes.objects import Obj

MAX_CHANGES = 100
MAX_BYTES = 2**20
MAX_REASONS = 10


async def batches(changes: AsyncIterable[Obj]) -> AsyncIterator[list[Obj]]:
    """At least one, so that a step with no changes is judged too. Each change gets its index in its batch."""
    batch: list[Obj] = []
    size = 0
    async for change in changes:
        weight = len(orjson.dumps(change))
        if batch and (len(batch) == MAX_CHANGES or size + weight > MAX_BYTES):
            yield batch
            batch, size = [], 0
        batch.append({"index": len(batch), **change})
        size += weight
        await asyncio.sleep(0)  # Masking is done as the changes are drawn, and other calls must not wait for it all.
    yield batch


def merged(decisions: Sequence[ChangesDecision]) -> ChangesDecision:
    deciding = [decision for decision in decisions if not decision.allow] or decisions
    reasons = list(dict.fromkeys(reason for decision in deciding for reason in decision.reasons))
    if len(reasons) > MAX_REASONS:
        reasons[MAX_REASONS:] = [f"There are {len(reasons) - MAX_REASONS} more reasons."]
    return deciding[0].model_copy(
        update={
            "reasons": tuple(reasons),
            "verdicts": tuple(verdict for decision in decisions for verdict in decision.verdicts),
            "asked": tuple(asked for decision in decisions for asked in decision.asked),
        }
    )
