"""What a controller's words mean.

CamelCase, kebab-case and prose are split into words, which are matched by stem; one that ends in `$` is matched whole.
So `Unavailable` is never good, and `Failover` is not bad.
"""

import re
from functools import lru_cache
from typing import Literal

Tone = Literal["bad", "paused", "busy", "good", "unmet", "neutral"]
"""`unmet` is something good that is not so, such as `NotReady`: it says nothing of why."""

STEMS: dict[Tone, str] = {
    "bad": """
        fail$ fails$ failed failing failure err$ error invalid degraded unhealthy denied reject forbidden unauthori
        unauthenticated crash backoff timeout timedout exceed abort stalled stuck broken unrecoverable irrecoverable
        conflict unable cannot unsupported exception violat misconfig refused expired fatal lost$ unreachable
        unschedulable unsuccessful unresolvable unsatisfiable inaccessible incompatible insufficient malformed mismatch
        corrupt critical fault revoked declined evicted oom$ panic bad$ dead$ notfound
        cancelled canceled blocked irreconcilable inconsistent couldnt exhausted noncompliant illegal
    """,
    "paused": "paus suspend hibernat",
    "busy": """
        progress inprogress pending creating updating upgrading reconciling provisioning initializing initialising wait
        await starting installing deploying issuing scaling restarting processing deleting terminating stopping queued
        building applying configuring restoring migrating syncing preparing promoting finalizing finalising expanding
        rolling bootstrapping resizing recovering rebalancing replacing uninstalling draining importing cloning
        validating verifying resuming modifying launching unpacking downloading remediating connecting attaching
        scheduling submitted submitting loading activating registering retrying
    """,
    "good": """
        ready healthy available succe complete running active bound$ established deployed synced synchronized valid$
        validated ok$ okay$ green operational created done online provisioned applied reconciled installed accepted
        programmed finished admitted approved issued connected passed stable serving normal$ resolved uptodate
        configured compliant promoted provided
    """,
    "unmet": "unready notready unavailable unsynced outofsync incomplete inactive offline disconnected",
}
# Said of something else, these are faults: `RefNotPermitted`, `NoMatchingParent`.
_FAULT_PHRASES = re.compile(
    r"\b(not (found|allowed|permitted|supported|satisfiable|authorized|valid)|no (such|matching)"
    r"|non compliant|timed out|back off)\b"
)
_NEGATIONS = frozenset({"no", "not", "non", "without", "never", "partially"})
_PURPOSES = frozenset({"for", "to", "until", "on"})
_ERROR = re.compile(
    r"(?<!\bno )(?<!\bwithout )(?<!\b0 )\b"
    r"(error|failed|cannot|can't|unable to|could not|couldn't|invalid|denied|forbidden|not found)\b(?![:=] ?0\b)",
    re.IGNORECASE,
)
_LACK = re.compile(r"\b(missing|(does not|already) exists?)\b")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ANY_STEM = re.compile(
    "|".join(f"(?P<{tone}>{'|'.join(stems.split())})" for tone, stems in STEMS.items()),
)
_MAX_LENGTH = 200  # Bounds the caches. No name or state is longer.
_MAX_MESSAGE_LENGTH = 4096


def words(text: str) -> tuple[str, ...]:
    """Return the words of `text`, in lower case."""
    return _words(text[:_MAX_LENGTH])


def tone(text: str) -> Tone:
    """Return what a reason or a phase says. A fault anywhere in it counts: `CompletedWithErrors` is bad."""
    return _tone(text[:_MAX_LENGTH])


def tone_of_type(text: str) -> Tone:
    """Return what a condition of this type says when True. A good last word decides: `FailureDomainsReady`."""
    said = words(text)
    if said and _stem_tone(said[-1]) == "good" and _NEGATIONS.isdisjoint(said):
        return "good"
    if said[-1:] in (("terminal",), ("recoverable",)):
        return "bad"  # The two classes of error, as names of conditions.
    found = tone(text)
    return "unmet" if said[:1] == ("not",) and found == "neutral" else found


def reports_error(message: str) -> bool:
    """Whether `message` reads as an error's."""
    return _ERROR.search(message, 0, _MAX_MESSAGE_LENGTH) is not None


def opens_with_error(message: str) -> bool:
    """Whether `message` is an error, and not a note that mentions one, as `waiting for pod: not found` does."""
    return _ERROR.match(message) is not None


def reports_lack(reason: str) -> bool:
    """Whether `reason` says that something is absent or in the way: a fault, unless work on it is under way."""
    return _LACK.search(" ".join(words(reason))) is not None


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[str, ...]:
    said = " ".join(_WORD.findall(text)).lower()
    return tuple(re.sub(r"\b(up to date|at latest)", "uptodate", said).replace("out of sync", "outofsync").split())


@lru_cache(maxsize=4096)
def _tone(text: str) -> Tone:
    said = _words(text)
    if _FAULT_PHRASES.search(" ".join(said)):
        return "bad"
    tones = [_in_context(said, index) for index in range(len(said))]
    if "bad" not in tones and tones[-1:] == ["good"] and "paused" not in tones and _PURPOSES.isdisjoint(said):
        return "good"  # `ProvisioningSucceeded` is over, and `WaitingForReady` is not.
    ranked: tuple[Tone, ...] = ("bad", "paused", "busy", "unmet", "good")
    return next((each for each in ranked if each in tones), "neutral")


def _in_context(said: tuple[str, ...], index: int) -> Tone:
    found = _stem_tone(said[index])
    before = said[:index]
    if found == "good":
        return "unmet" if not _NEGATIONS.isdisjoint(before) else "good"
    if before[-1:] == ("partially",) or (_NEGATIONS.isdisjoint(before[-2:]) and said[0] != "no"):
        return found
    return "good" if found == "bad" else "neutral"  # `NoConflicts`, `NotPaused`


def _stem_tone(word: str) -> Tone:
    found = _ANY_STEM.match(word)
    return next((tone for tone in STEMS if found and found.lastgroup == tone), "neutral")
