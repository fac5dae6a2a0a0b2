"""Logging to stderr, with secrets redacted."""

import logging

from roboco_common.redaction import redact


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    # It logs each retry of an outage, which our own loops report once.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
