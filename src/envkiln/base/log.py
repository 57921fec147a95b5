"""The log that `-v` shows: each decision, download and subprocess."""

import logging

from envkiln.base.secrets import redacted


def _redact(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True


log = logging.getLogger("envkiln")
# Filter on the logger and not on a handler, so that the handlers of a program that uses the API see no secrets.
log.addFilter(_redact)
