"""The list of plans, a plan's page, and its forms."""

import asyncio
from contextlib import suppress
from typing import Any

from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from gateway.model.decision import Level, PlanStatus
from gateway.model.errors import Code, Failure, invalid
from gateway.model.plan import Plan
from gateway.web.outline import outline
from gateway.web.visit import Site, Visit

MAX_REASON = 2000

_WAITING = (PlanStatus.PENDING, PlanStatus.APPROVED)
# The page waits this long for the drift check of a plan this small. Otherwise the check follows the page.
_QUICK_SECONDS = 0.3
_QUICK_CHANGES = 10
_DRIFT_SECONDS = 50


def routes(site: Site) -> list[Route]:
    return [
        site.page("/", _home),
        site.page("/plans", _list),
        site.page("/plans/{plan_id}", _show),
        site.page("/plans/{plan_id}/drift", _drift),
        site.page("/plans/{plan_id}/progress", _progress),
        site.form("/plans/{plan_id}/approve", _approve),
        site.form("/plans/{plan_id}/run", _run),
        site.form("/plans/{plan_id}/reject", _reject),
        site.form("/plans/{plan_id}/cancel", _cancel),
        site.form("/plans/{plan_id}/undo", _undo),
    ]


async def _home(visit: Visit) -> Response:
    return visit.redirect("/plans")


async def _list(visit: Visit) -> Response:
    status, level = visit.choice("status", PlanStatus), visit.choice("level", Level)
    page = await visit.desk.plans(
        visit.person,
        statuses=[status] if status else [],
        level=level,
        agent=visit.query("agent"),
        cluster=visit.query("cluster"),
        cursor=visit.query("cursor"),
    )
    return await visit.render("plans.html", page=page, statuses=list(PlanStatus), levels=list(Level))


async def _show(visit: Visit) -> Response:
    review = await visit.desk.review(visit.person, _plan_id(visit))
    quick = _QUICK_SECONDS if len(review.changes) <= _QUICK_CHANGES else 0
    drift = await _check_drift(visit, review.plan, _DRIFT_SECONDS if visit.query("drift") else quick)
    return await visit.render(
        "plan.html",
        review=review,
        plan=review.plan,
        outline=await asyncio.to_thread(outline, review),
        max_reason=MAX_REASON,
        **drift,
    )


async def _drift(visit: Visit) -> Response:
    plan = await visit.desk.plan(visit.person, _plan_id(visit))
    return await visit.render("drift.html", plan=plan, **await _check_drift(visit, plan, _DRIFT_SECONDS))


async def _check_drift(visit: Visit, plan: Plan, seconds: float) -> dict[str, Any]:
    if seconds and plan.status in _WAITING:
        with suppress(TimeoutError):
            return {"checked": True, "drift": await asyncio.wait_for(visit.desk.drift(plan), seconds)}
    return {"checked": False, "drift": None}


async def _progress(visit: Visit) -> Response:
    plan, done = await visit.desk.progress(visit.person, _plan_id(visit))
    return JSONResponse({"status": plan.status, "version": plan.version, "done": done})


async def _approve(visit: Visit) -> Response:
    steps = [str(value) for value in visit.form.getlist("step")]
    if not all(step.isascii() and step.isdigit() and len(step) < 10 for step in steps):
        raise invalid("Each `step` must be the number of a step. Reload the plan's page and approve it there.")
    plan = await visit.desk.approve(
        visit.person,
        _plan_id(visit),
        steps=set(map(int, steps)),
        seen_digest=visit.field("digest"),
        confirmed=visit.ticked("confirm"),
        run=visit.ticked("run"),
    )
    return _to(visit, plan)


async def _run(visit: Visit) -> Response:
    return _to(visit, await visit.desk.run(visit.person, _plan_id(visit)))


async def _reject(visit: Visit) -> Response:
    reason = visit.field("reason").replace("\r\n", "\n").strip()
    if not reason:
        raise invalid("Give a reason. The agent reads it, and can then do better.")
    if len(reason) > MAX_REASON:
        raise Failure(Code.TOO_LARGE, f"A reason holds at most {MAX_REASON:,} characters. Go back and shorten it.")
    return _to(visit, await visit.desk.reject(visit.person, _plan_id(visit), reason))


async def _cancel(visit: Visit) -> Response:
    return _to(visit, await visit.desk.cancel(visit.person, _plan_id(visit)))


async def _undo(visit: Visit) -> Response:
    return _to(visit, await visit.desk.undo(visit.person, _plan_id(visit)))


def _plan_id(visit: Visit) -> str:
    return str(visit.request.path_params["plan_id"])


def _to(visit: Visit, plan: Plan) -> Response:
    return visit.redirect(f"/plans/{plan.id}")
