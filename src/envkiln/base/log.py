"""The log that `-v` shows: each decision, download and subprocess."""

import logging

from envkiln.base.secrets import redacted


def _redact(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True


log = logging.getLogger("envkiln")
# On the logger, so that no handler of a program that uses the API sees a secret either.
log.addFilter(_redact)
