"""One write: recorded before it is sent, sent at most once, and recorded again once it is answered."""

from collections.abc import Callable

from gateway.flow.changes.rehearsal import Failed, Job
from gateway.flow.execution.check import Checker, Halt
from gateway.flow.execution.journal import Journal
from gateway.kube.errors import ClusterRefused, ClusterUnanswered
from gateway.model.change import REMOVALS, Effect, Outcome, RecordedFailure, Rehearsal, Status
from gateway.model.errors import Code, Failure
from gateway.model.kubernetes.objects import Obj, uid_of
from gateway.model.kubernetes.resources import CRDS
from gateway.model.target import Key

# A proxy that has given up on the API server answers so, whatever the server did.
_GAVE_UP = (408, 499)


class Sender:
    def __init__(self, journal: Journal, checker: Checker, interrupt: Callable[[], None]) -> None:
        """`interrupt` raises if the plan must stop."""
        self._journal, self._checker, self._interrupt = journal, checker, interrupt
        self.removed: dict[Key, Rehearsal] = {}
        """The deletes and evictions that have been sent. Their objects may take a while to go."""

    async def send(self, fresh: Rehearsal) -> ClusterRefused | None:
        """None once it is written, or the server's refusal if it is certain that nothing was. Else Halt."""
        journal, ref, live = self._journal, fresh.ref, fresh.effect.before
        if live is None and fresh.change.method in REMOVALS:
            journal.note(Outcome(ref=ref, status=Status.APPLIED))
            return None
        journal.note(Outcome(ref=ref, status=Status.APPLYING))
        try:
            await journal.flush()
            self._interrupt()
        finally:
            # The store now says APPLYING. This replaces it at the next flush, if the write turns out not to happen.
            journal.note(Outcome(ref=ref, status=Status.APPROVED))
        try:
            reply = await self._checker.stages[ref[0]].writer.write(fresh.change, live)
        except Exception as error:
            if isinstance(error, ClusterRefused) and error.status < 500 and error.status not in _GAVE_UP:
                return error
            if isinstance(error, ClusterUnanswered) and not error.maybe_sent:
                raise self.halt(fresh, error) from None
            raise self._unknown(fresh, error) from None
        self._written(fresh, reply.after)
        return None

    def halt(self, fresh: Rehearsal, cause: Failure) -> Halt:
        """The failure of a write, with nothing masked in its message."""
        failed = Failed(Job(fresh.ref, fresh.change, self._checker.stages[fresh.ref[0]]), cause, fresh.effect.before)
        code = Code.WRITE_FAILED if failed.code is Code.DRY_RUN_FAILED else failed.code
        return Halt(fresh.ref, Failure(code, failed.message))

    def _unknown(self, fresh: Rehearsal, error: Exception) -> Halt:
        cause = self.halt(fresh, error) if isinstance(error, Failure) else Failure(Code.INTERNAL, "No usable answer.")
        advice = f"The write to {fresh.target} may or may not have happened, and was not sent again. Read it to see."
        halt = Halt(fresh.ref, Failure(cause.code, f"{cause.message} {advice}"))
        self._journal.note(Outcome(ref=fresh.ref, status=Status.UNKNOWN, error=RecordedFailure.of(halt)))
        return halt

    def _written(self, fresh: Rehearsal, after: Obj | None) -> None:
        target, before = fresh.target, fresh.effect.before
        self._journal.note(Outcome(ref=fresh.ref, status=Status.APPLIED, effect=Effect(before=before, after=after)))
        if target.resource == CRDS:
            self._checker.stages[fresh.ref[0]].cluster.discovery.forget()
        if before is None:
            self._checker.created[target.key] = uid_of(after)
        elif after is None:
            self.removed[target.key] = fresh
