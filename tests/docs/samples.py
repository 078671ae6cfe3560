"""The code in the README, under docs/ and in docstrings. A new page or sample is found by itself."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md"))]
MODULES = sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "src").rglob("*.py"))

_FENCE = re.compile(r"^(?P<fence> *```+)(?P<language>\w*)[^\n]*\n(?P<text>.*?)^(?P=fence) *$", re.M | re.S)


@dataclass(frozen=True)
class Sample:
    page: str
    line: int
    """That of the text's first line."""
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks(*languages, page=None):
    """Return the fenced blocks in these languages, or in any, of one page or of all."""
    found = []
    for name in [page] if page else PAGES:
        text = _read(name)
        for block in _FENCE.finditer(text):
            line = text.count("\n", 0, block.start("text")) + 1
            found.append(Sample(name, line, block["language"], textwrap.dedent(block["text"])))
    return [sample for sample in found if not languages or sample.language in languages]


def docstring_examples():
    """Return the fenced Python in the source's docstrings."""
    return [sample for module in MODULES for sample in blocks("python", page=module)]


def earlier(sample):
    """Return the Python that a sample may build on: what is above it on its page. A docstring stands alone."""
    return [] if sample.page in MODULES else [s for s in blocks("python", page=sample.page) if s.line < sample.line]


def spans(page):
    """Return the code between backticks in a page's prose."""
    prose = _FENCE.sub(lambda block: "\n" * block[0].count("\n"), _read(page))
    return [
        Sample(page, prose.count("\n", 0, span.start()) + 1, "", " ".join(span[1].split()))
        for span in re.finditer(r"`([^`]+)`", prose)
    ]


def _read(page):
    return (ROOT / page).read_text(encoding="utf-8")
