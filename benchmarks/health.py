"""How often `health` agrees with the labels of a corpus: `python benchmarks/health.py [CORPUS.jsonl]`.

Each line of the corpus is `{"vendor", "label", "object"}`.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from upwell.healthcheck import health

DEFAULT_CORPUS = Path(__file__).resolve().parents[2] / "shared" / "data" / "health" / "argo-dev.jsonl"


class Case(NamedTuple):
    vendor: str
    label: str
    verdict: str


class Score(NamedTuple):
    """Shares from 0 to 1; None where no case has the label."""

    exact: float | None
    failing_found: float | None
    falsely_ready: float | None


def judge(corpus: Path) -> list[Case]:
    rows = map(json.loads, corpus.read_bytes().splitlines())
    return [Case(row["vendor"], row["label"], health(row["object"]).verdict) for row in rows]


def score(cases: list[Case]) -> Score:
    return Score(
        mean([case.verdict == case.label for case in cases]),
        mean([case.verdict == "failing" for case in cases if case.label == "failing"]),
        mean([case.verdict == "ready" for case in cases if case.label != "ready"]),
    )


def mean(values: list) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None


def print_row(name: str, size: int | str, shares: Score) -> None:
    print(f"{name:<22}{size:>8}" + "".join(f"{'-' if share is None else f'{share:.1%}':>15}" for share in shares))


def main() -> None:
    corpus = Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_CORPUS
    if not corpus.is_file():
        sys.exit(f"no corpus at {corpus}: pass the path of one")
    cases, by_vendor = judge(corpus), defaultdict(list)
    for case in cases:
        by_vendor[case.vendor].append(case)
    print(f"{'vendor':<22}{'objects':>8}{'exact':>15}{'failing found':>15}{'falsely ready':>15}")
    for vendor, own in sorted(by_vendor.items()):
        print_row(vendor, len(own), score(own))
    print()
    columns = zip(*map(score, by_vendor.values()), strict=True)
    print_row("average by vendor", "", Score(*(mean(list(column)) for column in columns)))
    print_row("all objects", len(cases), score(cases))


if __name__ == "__main__":
    main()
