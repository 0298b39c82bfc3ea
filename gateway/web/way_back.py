"""What an automatic undo would put back and what it would leave, for a plan's page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.flow.plans.review import Shown
from gateway.model.change import Action
from gateway.model.decision import Finding
from gateway.model.kubernetes.resources import STATEFUL_SETS
from gateway.model.target import Key
from gateway.web import words

_OPPOSITE = {Action.CREATE: Action.DELETE, Action.DELETE: Action.CREATE}


@dataclass(frozen=True, slots=True)
class WayBack:
    """Of one step."""

    lines: list[words.Line]
    findings: list[Finding]
    """On those changes. They count toward the step's level."""
    removes_stuck_pods: bool
    left: dict[tuple[bool, str], list[str]]
    """The objects that it leaves: by whether a person could have them put back, and why."""


def way_back(step: Sequence[Shown], held: dict[Key, str]) -> WayBack:
    back: list[Shown] = []
    findings: dict[Finding, None] = {}
    left: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for each in reversed(step):
        if each.undo is None:
            continue
        judged = () if each.undo.waits else each.undo.verdicts
        findings |= dict.fromkeys(finding for verdict in judged for finding in verdict.findings)
        if why := held.get(each.target.key):
            left[bool(each.undo.verdicts), why].insert(0, str(each.target))
        else:
            action = _OPPOSITE.get(each.action, each.action)
            back.append(replace(each, action=action, before=each.after, after=each.before, orphans=False))
    stateful = any(each.target.resource == STATEFUL_SETS and each.facts.restarts for each in back)
    return WayBack(words.summary([each for each in back if not words.is_idle(each)]), list(findings), stateful, left)
