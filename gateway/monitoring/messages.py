"""What a notification says.

It leaves the gateway, for readers whom the policy doesn't know. So it holds nothing that could quote a masked value:
no part of an object, no error's text, and neither a description nor a reason, which are free text.
"""

import re
from collections import Counter
from typing import Literal, NamedTuple

from gateway.model.audit import PLAN_ENDS, Entry, Event
from gateway.model.decision import PlanStatus
from gateway.model.plan import Plan
from gateway.model.text import shortened, some, visible

Tone = Literal["info", "success", "warning", "failure"]

_NEWS: dict[PlanStatus, tuple[str, Tone]] = {
    PlanStatus.PENDING: ("waits for approval", "info"),
    PlanStatus.APPLIED: ("was applied", "success"),
    PlanStatus.PARTIAL_APPLIED: ("stopped part-way", "failure"),
    PlanStatus.FAILED: ("failed, and changed nothing", "failure"),
    PlanStatus.REJECTED: ("was rejected", "warning"),
    PlanStatus.CANCELED: ("was canceled", "warning"),
    PlanStatus.EXPIRED: ("expired", "warning"),
}
_LONGEST_NAME = 200

# Each service has its own markup and its own escapes, and a webhook's reader is unknown. So these are not escaped but
# replaced, by look-alikes that mean nothing to any of them.
_MARKUP = str.maketrans({char: chr(ord(char) + 0xFEE0) for char in '<>[]{}*_~`|#&\\$"'} | dict.fromkeys("@＠", "(at)"))
# What clients turn into links by themselves: a scheme, a host's name, an address. A version such as 1.2.3 stays.
_SCHEME = re.compile(r":(?=\S)")
_DOT = re.compile(r"(?<!\d)\.(?=\S)|\.(?=[^\s\d])|\.(?=\d+\.\d+\.\d)|[。．｡]")


class Message(NamedTuple):
    plan_id: str
    title: str
    lines: list[str]
    link: str
    tone: Tone

    def body(self, *, markdown: bool) -> str:
        if markdown:
            return "\n\n".join([*self.lines, f"[{self.link}]({self.link})"])
        return "\n".join([*self.lines, self.link])


def message_for(entry: Entry, plan: Plan, link: str) -> Message | None:
    """None unless the entry is news."""
    waits = entry.event is Event.PLAN_FINALIZED and plan.status is PlanStatus.PENDING
    if not (waits or entry.event in PLAN_ENDS) or not plan.steps or (plan.direct and plan.status is PlanStatus.APPLIED):
        return None
    news, tone = _NEWS[plan.status]
    proposer, kept = plan.proposer, plan.as_approved
    tools = Counter(step.tool for step in kept.steps)
    places = sorted(f"{place.cluster}/{place.namespace}".rstrip("/") for place in kept.places)
    lines = [
        f"From: {inert(proposer.name)}" + (f", an agent of {inert(proposer.owner)}" * (proposer.kind == "agent")),
        f"Steps: {some(tool if count == 1 else f'{count} x {tool}' for tool, count in tools.items())}",
        f"In: {some(map(inert, places))}" if places else "",
        f"Expires: {plan.expires_at:%Y-%m-%d %H:%M} UTC" if waits and plan.expires_at else "",
        f"Error: {entry.error_code}" if entry.error_code else "",
        f"Rejected by: {inert(entry.person)}" if plan.status is PlanStatus.REJECTED else "",
    ]
    return Message(plan.id, f"A {plan.level} plan {news}", list(filter(None, lines)), link, tone)


def inert(text: str) -> str:
    """A name, which an issuer's user or an agent may have chosen, as one line with no mention, link or formatting."""
    line = shortened(visible(" ".join(text.split()), one_line=True), _LONGEST_NAME)
    return _DOT.sub("·", _SCHEME.sub("∶", line.translate(_MARKUP)))
