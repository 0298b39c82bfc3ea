"""Logs go to stderr: one JSON object a line, or plain lines on a terminal. Each carries its request's id."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor

from gateway.flow.call import request_id
from gateway.monitoring import logbook


def configure_logs() -> None:
    shared: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        _add_request_id,
        # Plain tracebacks: richer ones show local variables, and those can hold secrets.
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    plain = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    renderer = plain if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    foreign: list[Processor] = [*shared, structlog.stdlib.ExtraAdder()]
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=foreign))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("gateway").setLevel(logging.INFO)
    logging.captureWarnings(True)
    if sys.stderr.isatty():
        # A terminal shows links and set-up that a line for each event would scroll away.
        logbook.log.setLevel(logging.WARNING)


def _add_request_id(_: object, __: str, event: EventDict) -> EventDict:
    if current := request_id.get():
        event["request_id"] = current
    return event
