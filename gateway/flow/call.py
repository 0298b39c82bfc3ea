"""One request by an agent or a person, and what the audit trail will say of it."""

import math
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gateway.model.audit import Entry, Event
from gateway.model.decision import Asked, Decision, Level
from gateway.model.errors import Failure
from gateway.model.plan import Plan, Step
from gateway.model.principal import Principal
from gateway.model.target import RequestedTarget

request_id: ContextVar[str] = ContextVar("request_id", default="")
call_started: ContextVar[float] = ContextVar("call_started")

D = TypeVar("D", bound=Decision)


@dataclass(slots=True)
class Call:
    caller: Principal | None
    """None when the gateway acts by itself."""
    tool: str = ""
    action: str = ""
    target: RequestedTarget = field(default_factory=RequestedTarget)
    level: Level | None = None
    plan: Plan | None = None
    revision: str = ""
    deadline: float = math.inf
    """When it is cut short, on the event loop's clock."""
    asked: list[Asked] = field(default_factory=list)

    @property
    def principal(self) -> Principal:
        if self.caller is None:
            raise ValueError("the gateway's own calls have no caller")
        return self.caller

    def note(self, decision: D) -> D:
        """Keep a decision for the next entry."""
        self.asked += decision.asked
        self.revision = decision.revision
        return decision

    def entry(self, event: Event, failure: Failure | None = None, **fields: Any) -> Entry:
        """An entry about this call. It takes with it the decisions that have been noted since the last one."""
        acting = self.caller if self.caller and self.caller.kind == "agent" else self.plan and self.plan.proposer
        known: dict[str, Any] = {
            "agent": acting.name if acting and acting.kind == "agent" else "",
            "owner": acting.owner if acting else "",
            "person": self.caller.name if self.caller and self.caller.kind == "person" else "",
            "tool": self.tool,
            "action": self.action,
            "level": (self.plan.level if self.plan else None) or self.level,
            "plan_id": self.plan.id if self.plan else "",
            "cluster": self.target.cluster,
            "namespace": self.target.namespace,
            "resource": ".".join(filter(None, (self.target.resource, self.target.group))),
            "name": self.target.name,
        }
        if failure:
            known |= {"success": False, "error_code": failure.code.value, "reasons": (failure.message[:2000],)}
        asked, self.asked = tuple(self.asked), []
        return Entry(event=event, revision=self.revision, request_id=request_id.get(), asked=asked, **known | fields)

    def step_entry(self, event: Event, step: Step, failure: Failure | None = None, **fields: Any) -> Entry:
        return self.entry(event, failure, tool=step.tool, level=step.level, step_id=step.id, **fields)
