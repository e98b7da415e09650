"""Logs as JSON lines, for collectors."""

import json
import logging
import os

from mild_runtime.errors import InputError
from mild_runtime.records import moment

_FIELDS = ("incident", "remediation", "state")
"""Passed on from a log call's `extra`."""


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": moment(record.created).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {field: getattr(record, field) for field in _FIELDS if hasattr(record, field)}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def format_logs() -> None:
    """As `MILD_LOG_FORMAT` says, on the handlers that Ryu's own flags have set up."""
    chosen = os.environ.get("MILD_LOG_FORMAT", "").lower() or "text"
    if chosen not in ("text", "json"):
        raise InputError(f"MILD_LOG_FORMAT is {chosen!r}; choose text or json")
    if chosen == "json":
        logging.captureWarnings(True)
        for handler in logging.getLogger().handlers:
            handler.setFormatter(JsonLines())
