"""Logging to stderr. Each record says in which call and trace it was written, and has its secrets redacted."""

import json
import logging
from datetime import UTC, datetime

from roboco_common.calls import BACKGROUND, current_call
from roboco_common.redaction import redact
from roboco_common.settings import Settings
from roboco_common.tracing import traceparent


def _context() -> dict[str, str]:
    call, parent = current_call.get(), traceparent()
    context = {"trace_id": parent[3:35], "span_id": parent[36:52]}
    if call is not BACKGROUND:
        caller = call.caller
        context |= {
            "method": call.method,
            "agent": caller.slug,
            "run_id": caller.run_id,
            "task_id": caller.task_id,
        }
    return {key: value for key, value in context.items() if value}


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        context = "".join(f" {key}={value}" for key, value in _context().items())
        return f"{self.formatTime(record)} {record.levelname} {record.name}: {record.message}{context}"

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(line | _context())


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    # These log each retry of an outage, which our own loops report once.
    for name in ("aiokafka", "asyncpg.pool"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
