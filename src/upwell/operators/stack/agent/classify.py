"""From what a failed CLI printed to a reason. Pure, and the only place that reads Pulumi's text.

Patterns are matched on the raw text, since a secret may be a word of one. Messages are cut from the redacted text,
since a part of a secret would not be recognised.
"""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from upwell import clip
from upwell.operators.stack.agent.agent_pb2 import PulumiErrorInfo
from upwell.operators.stack.agent.transcript import Diagnostic, Step, Transcript, is_root

LOCKED = "Another update is currently in progress"

_LINE_BYTES = 1024
_DETAIL_BYTES = 4096

# Only on stderr, where a program cannot write: its own text must not pose as a lock.
_STDERR_ROWS = (
    (r"Conflict: Another update is currently in progress|the stack is currently locked by", "StackLocked", 409),
    (r"invalid access token|PULUMI_ACCESS_TOKEN must be set", "InvalidAccessToken", 401),
    (r"Unauthorized: No credentials|requires logging in|SSO authentication is required", "InvalidAccessToken", 401),
    (r"incorrect passphrase|passphrase must be set", "IncorrectPassphrase", 0),
    (r"no stack named", "StackNotFound", 404),
    (r"\[5\d\d\]|performing HTTP request|unable to open (bucket|state )", "BackendUnavailable", 503),
    (r'could not list bucket|read "\.pulumi/meta\.yaml"', "BackendUnavailable", 503),
    (r"Stack '.*' is missing configuration", "MissingConfig", 0),
    (r"with configuration key '.*' must be", "ConfigInvalid", 0),
    (r"could not unmarshal|could not validate '|failed to load language plugin", "ProjectInvalid", 0),
    (r"no changes were expected", "UnexpectedChanges", 0),
)
_MISSING_CONFIG = "Missing required configuration variable"
_PROTECTED = re.compile(r"because it is protected|is currently marked for protection")
_NOISE = re.compile(
    r"(update|preview|refresh|destroy) (failed|cancell?ed)\s*$|an unhandled error occurred: program exited"
)
_VERBOSE = re.compile(r"^[IWE]\d{4} [\d:.]+ +\d+ \S+\] .*\n?", re.MULTILINE)  # A line of pulumiLogLevel.
_HOLDER = re.compile(r"created by .+ \(pid \d+\) at \S+")
_FRAME = re.compile(r'^ +File "(?P<file>.+)", line (?P<line>\d+)', re.MULTILINE)
_UNINDENTED = re.compile(r"^\S.*", re.MULTILINE)
_ERROR_PREFIX = re.compile(r"^(?:error: )+|^(?=panic: )", re.MULTILINE | re.IGNORECASE)
_AFTER_AN_ERROR = re.compile(
    r"^(?:warning: |note: |hint: |\[notice\] |usage\b|goroutine \d)", re.MULTILINE | re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Classifier:
    """Explains the failures of the project in `project_dir`."""

    redact: Callable[[str], str]
    project_dir: str

    def explain(
        self, exit_code: int, stderr: str, transcript: Transcript | None = None, *, otherwise: str = "UpdateFailed"
    ) -> PulumiErrorInfo:
        """Return why the CLI failed. The first row that matches wins, and `otherwise` is the reason if none does."""
        transcript, stderr = transcript or Transcript(), _VERBOSE.sub("", stderr)
        error = self._from_stderr(stderr) or self._from_events(transcript)
        if error is None:
            how = f"was killed by signal {-exit_code}" if exit_code < 0 else f"exited with code {exit_code}"
            said = "".join(f"error: {diagnostic.message}\n" for diagnostic in transcript.errors[-1:])
            line = "" if exit_code < 0 else self.error_line(stderr) or self.error_line(said)
            error = PulumiErrorInfo(reason=otherwise, message=line or f"pulumi {how}")
        raw = "".join([*transcript.program_stderr, *(diagnostic.message for diagnostic in transcript.errors), stderr])
        error.exit_code = exit_code
        error.detail = self.redact(raw).encode()[-_DETAIL_BYTES:].decode(errors="ignore")
        return error

    def error_line(self, text: str) -> str:
        """Return the last error in `text`, whole, since a cloud's SDK puts the cause last. Or else the last line."""
        text = self.redact(text).strip()
        starts = [prefix.end() for prefix in _ERROR_PREFIX.finditer(text)]
        if not starts:
            return one_line(text.rpartition("\n")[2])
        return one_line(_AFTER_AN_ERROR.split(text[starts[-1] :], maxsplit=1)[0])

    def _from_stderr(self, stderr: str) -> PulumiErrorInfo | None:
        for pattern, reason, code in _STDERR_ROWS:
            if not re.search(pattern, stderr):
                continue
            if reason != "StackLocked":
                return PulumiErrorInfo(code=code, reason=reason, message=self.error_line(stderr))
            holders = [one_line(f"the lock was {holder}") for holder in _HOLDER.findall(self.redact(stderr))]
            causes = [PulumiErrorInfo.Cause(reason=reason, message=holder) for holder in holders]
            return PulumiErrorInfo(code=code, reason=reason, message=LOCKED, causes=causes)
        return None

    def _from_events(self, transcript: Transcript) -> PulumiErrorInfo | None:
        errors = [error for error in transcript.errors if error.message.strip() and not _NOISE.match(error.message)]
        for error in errors:
            if error.message.startswith(_MISSING_CONFIG):
                line = self.redact(error.message).partition("\n")[0]
                return PulumiErrorInfo(reason="MissingConfig", message=one_line(line))
        # Reversed, so that the first error of each resource is the one that stays.
        of_resources = {error.urn: error for error in reversed(errors) if error.urn and not is_root(error.urn)}
        if of_resources:
            return _of_resources([self._cause(error, transcript) for error in of_resources.values()])
        if errors:
            return PulumiErrorInfo(reason="ProgramError", message=self._program_error(errors[0].message))
        if transcript.errors and (printed := "".join(transcript.program_stderr).strip()):
            # The program ended before the SDK could report, as it does when the SDK is missing.
            return PulumiErrorInfo(reason="ProgramError", message=self._program_error(printed))
        return None

    def _cause(self, error: Diagnostic, transcript: Transcript) -> PulumiErrorInfo.Cause:
        protected = _PROTECTED.search(error.message)
        step = transcript.failed.get(error.urn) or Step(op="delete" if protected else "register")
        return PulumiErrorInfo.Cause(
            reason="ResourceProtected" if protected else "ResourceFailed",
            message="protected" if protected else _gist(self.redact(error.message)),
            urn=one_line(self.redact(error.urn)),
            type=step.type,
            op=step.op,
        )

    def _program_error(self, message: str) -> str:
        message = self.redact(message)
        for frame in reversed(list(_FRAME.finditer(message))):
            path = posixpath.relpath(posixpath.join(self.project_dir, frame["file"]), self.project_dir)
            if not path.startswith(("../", "<")) and "site-packages/" not in path:
                return one_line(f"{_gist(message)} ({path}, line {frame['line']})")
        return _gist(message)


def one_line(text: str) -> str:
    """Return redacted `text` as one line of bounded length."""
    return clip(" ".join(text.split()), max_bytes=_LINE_BYTES)


def _gist(message: str) -> str:
    """Return the exception line of a traceback, or else all of `message`."""
    frames = list(_FRAME.finditer(message))
    exception = _UNINDENTED.search(message, frames[-1].end()) if frames else None
    return one_line(exception[0] if exception else message)


def _of_resources(causes: list[PulumiErrorInfo.Cause]) -> PulumiErrorInfo:
    # A protected resource decides the reason, so it is the first root cause too.
    causes.sort(key=lambda cause: (cause.reason != "ResourceProtected", cause.urn))
    first, more = causes[0], f" (and {len(causes) - 1} more)" if len(causes) > 1 else ""
    message = f"{first.op} {first.urn.split('::', 3)[-1]}: {first.message}"
    if first.reason == "ResourceFailed":
        message += more
    return PulumiErrorInfo(reason=first.reason, message=message, causes=causes)
