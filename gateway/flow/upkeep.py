"""What happens with no caller: plans start and expire, those of a dead gateway are closed, reloads are noted."""

import asyncio
import logging

from gateway.flow.ledger import Ledger
from gateway.flow.plans.lifecycle import Lifecycle
from gateway.flow.plans.schedule import Schedule
from gateway.flow.runner import Runner
from gateway.model.audit import Entry, Event
from gateway.model.errors import Failure
from gateway.policy.engine import Reload
from gateway.store.plans import Stale

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 2


async def keep_up(lifecycle: Lifecycle, runner: Runner) -> None:
    schedule = Schedule(lifecycle)
    while True:
        try:
            await schedule.start_due()
            await runner.recover()
            await lifecycle.expire_overdue()
        except (Failure, Stale) as failure:
            log.warning("Upkeep will be tried again: %s", failure)
        except Exception:
            log.exception("Upkeep failed, and will be tried again")
        await asyncio.sleep(_INTERVAL_SECONDS)


async def record_reload(ledger: Ledger, reload: Reload) -> None:
    reasons = (reload.problem,) if reload.problem else ()
    try:
        await ledger.add(
            Entry(event=Event.POLICY_RELOADED, success=not reasons, reasons=reasons, revision=reload.revision)
        )
    except Failure as failure:
        log.error("A policy reload could not be recorded: %s", failure.message)
