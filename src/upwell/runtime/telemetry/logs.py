"""Log lines that name their object, hide its secrets (guarantee 7) and stay within bounds."""

import logging
import re
import sys
import threading
import traceback
from contextvars import Context, ContextVar
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, Protocol

import msgspec

from upwell.runtime.telemetry.secrets import KNOWN
from upwell.status.cause import ObjectRef
from upwell.status.redaction import Redactor
from upwell.status.text import clip

MAX_RECORD_BYTES = 16 * 1024


class Subject(Protocol):
    """The object that a line is about. `str()` names it."""

    ref: ObjectRef
    redactor: Redactor


current_subject: ContextVar[Subject | None] = ContextVar("upwell_subject", default=None)
current_step: ContextVar[str | None] = ContextVar("upwell_step", default=None)
_spawners_redactor: ContextVar[Redactor | None] = ContextVar("upwell_redactor", default=None)

_logger = logging.getLogger("upwell")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_GROUP_MARGIN = re.compile(r"^ {2,}\| ", re.MULTILINE)


def name_of(ref: ObjectRef) -> str:
    """Return what a line calls the object that it is about."""
    return f"{ref.kind} {ref.namespace}/{ref.name}" if ref.namespace else str(ref)


def current_redactor() -> Redactor | None:
    """Return the redactor of the object whose attempt is running, or has spawned the running task."""
    subject = current_subject.get()
    return subject.redactor if subject else _spawners_redactor.get()


def background_context() -> Context:
    """Return the context for a task that is no part of the present attempt, but may handle its object's secrets."""
    context = Context()
    context.run(_spawners_redactor.set, current_redactor())
    return context


def _log(level: int, subject: Subject, message: str, error: BaseException | None = None) -> None:
    # Made safe here and not only in the formatter, which a program that embeds the runtime may not install.
    if _logger.isEnabledFor(level):
        if error is not None:
            message += "\n" + "".join(traceback.format_exception(error)).rstrip()
        _logger.log(level, "%s: %s", subject, _safe(message, subject.redactor))


debug = partial(_log, logging.DEBUG)
info = partial(_log, logging.INFO)
warning = partial(_log, logging.WARNING)
error = partial(_log, logging.ERROR)


class RedactingFormatter(logging.Formatter):
    """Gives the lines of handlers, and of the libraries that they call, the same care as the runtime's own."""

    def format(self, record: logging.LogRecord) -> str:
        return _safe(super().format(record), current_redactor() or Redactor())


class JsonFormatter(RedactingFormatter):
    """One JSON object a line, with the object and the step in which the record was made."""

    def format(self, record: logging.LogRecord) -> str:
        subject = current_subject.get()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record).removeprefix(f"{subject}: "),
            "object": subject and subject.ref,
            "step": current_step.get(),
        }
        return msgspec.json.encode({name: value for name, value in line.items() if value is not None}).decode()


def configure_logging(level: int, *, json: bool = False) -> None:
    """Send every logger's records to stderr, redacted and bounded."""
    text = RedactingFormatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if json else text)
    logging.basicConfig(level=level, handlers=[handler], force=True)
    # Python would print these to stderr as they are.
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: _logger.critical("the process failed", exc_info=error)
    threading.excepthook = _log_thread_error
    sys.unraisablehook = _log_unraisable


@cache
def hide_secrets_in_all_records() -> None:
    """Redact each log record as it is made, so that no handler, not even a library's own, is given a secret."""
    make_record = logging.getLogRecordFactory()

    def make_redacted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if KNOWN:
            _redact(record)
        return record

    logging.setLogRecordFactory(make_redacted_record)


def _redact(record: logging.LogRecord) -> None:
    try:
        message = record.getMessage()
    except Exception:  # The arguments do not fit the format, and `logging` would print them all as it says so.
        message = f"{record.msg!r} % {record.args!r}"
    if (redacted := KNOWN.text(message)) != message:
        record.msg, record.args = redacted, None
    if isinstance(record.exc_info, tuple) and (error := record.exc_info[1]):
        trace = _without_margins("".join(traceback.format_exception(error)).rstrip())
        if (redacted := KNOWN.text(trace)) != trace:
            record.exc_info, record.exc_text = None, redacted


def _log_thread_error(ended: threading.ExceptHookArgs) -> None:
    if ended.exc_type is not SystemExit:
        _logger.error("the thread %s failed", ended.thread and ended.thread.name, exc_info=ended.exc_value)


def _log_unraisable(ignored: "sys.UnraisableHookArgs") -> None:
    _logger.error("%s", ignored.err_msg or "an exception was ignored", exc_info=ignored.exc_value)


def _without_margins(text: str) -> str:
    # The traceback of an ExceptionGroup has a margin, which would disguise a secret's lines.
    return _GROUP_MARGIN.sub("", text) if "+-+---" in text else text


def _safe(text: str, redactor: Redactor) -> str:
    escaped = _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", redactor.text(_without_margins(text)))
    return clip(escaped, max_bytes=MAX_RECORD_BYTES)
