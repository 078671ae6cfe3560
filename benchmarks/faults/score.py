"""Score `why` on the saved faults: `python -m benchmarks.faults.score`. It needs no cluster.

`why` gets each case's whole namespace, and no target. It is right if the first root cause of its first finding is the
faulty object and holds the evidence.
"""

import asyncio
import re
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.faults.catalog import FAULTS, STAGES
from upwell import why

CORPUS = Path(__file__).with_name("corpus.tar.xz")
TARGET = 0.9


class Score(NamedTuple):
    """Each field maps the names of faults to what `why` said."""

    wrong: dict
    called_ready: dict
    false_alarms: dict

    @property
    def share(self):
        return 1 - len(self.wrong) / len(FAULTS)


async def first_cause(folder):
    """Return what `why` blames first, or None if it has no finding, not even a warning."""
    diagnosis = await why(files=[folder])
    causes = (cause for each in (diagnosis, *diagnosis.others) for cause in each.root_causes or each.hidden)
    return next((f"{cause.object} {cause.reason}: {cause.message}" for cause in causes), None)


async def score(folder):
    """Unpack the corpus into `folder`, and score it."""
    with tarfile.open(CORPUS) as archive:
        archive.extractall(folder, filter="data")
    result = Score({}, {}, {})
    for fault in FAULTS:
        said = await first_cause(folder / fault.name / "broken")
        if said is None:
            result.called_ready[fault.name] = result.wrong[fault.name] = "ready"
        elif not (re.match(fault.faulty, said) and re.search(fault.evidence, said.partition(" ")[2], re.DOTALL)):
            result.wrong[fault.name] = said
        if said := await first_cause(folder / fault.name / "healthy"):
            result.false_alarms[fault.name] = said
    return result


def main():
    with tempfile.TemporaryDirectory() as folder:
        result = asyncio.run(score(Path(folder)))
    for label, cases in (("wrong", result.wrong), ("false alarm", result.false_alarms)):
        for name, said in cases.items():
            print(f"{label}: {name}: {' '.join(said.split())[:300]}")
    for stage, faults in STAGES.items():
        print(f"{stage:12}{sum(fault.name not in result.wrong for fault in faults):3} of {len(faults)}")
    print(
        f"Right first for {len(FAULTS) - len(result.wrong)} of {len(FAULTS)} faults ({result.share:.0%}); "
        f"{len(result.called_ready)} called ready; {len(result.false_alarms)} healthy twins with a finding."
    )
    return int(result.share < TARGET or bool(result.called_ready or result.false_alarms))


if __name__ == "__main__":
    sys.exit(main())
