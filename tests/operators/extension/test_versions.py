import json
import os
from itertools import product

import pytest
from semver import Version

from tests.operators.extension import content
from upwell.local import program
from upwell.operators.extension.versions import Range
from upwell.testing.commands import run_command

VERSIONS = ["0.0.3", "0.0.4", "0.1.0", "0.7.0", "0.7.9", "0.8.0", "0.8.3", "0.9.0"]
VERSIONS += ["1.0.0", "1.2.2", "1.2.3", "1.2.3+build", "1.2.9", "1.3.0", "2.0.0"]
PRERELEASES = ["0.8.0-rc.1", "0.8.3-rc.1", "0.9.0-rc.1", "1.2.3-alpha", "1.3.0-0", "2.0.0-rc.1"]


async def test_ranges_mean_what_they_mean_to_helm(tmp_path):
    operators = ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^"]
    bounds = ["0.8", "0.8.x", "v0.7.0", "0.0.3", "1", "1.X", "1.2.3", "1.2.*", "0.0", "0"]
    ranges = ["".join(pair) for pair in product(operators, bounds)]
    ranges += ["*", ">= 0.7.0 < 0.9.0", ">0.7.0,<1", "0.7.0 || ^1.2", "0.8 - 1.2.3", "1.2.3+other"]
    cases = list(product(ranges, VERSIONS))
    cases += product(
        [">=0.7.0-0", ">=0.7.0", "*", "^1.2.3-0", "~0.8.0-0", "<0.9.0-rc.2", "1.2.3-alpha || ^2"], PRERELEASES
    )
    template = "answers: '{{ range .Values.cases }}{{ semverCompare (first .) (last .) }} {{ end }}'"
    files = {
        "Chart.yaml": "{apiVersion: v2, name: oracle, version: 1.0.0}",
        "values.yaml": json.dumps({"cases": cases}),
        "templates/answers.yaml": template,
    }
    content.write(tmp_path, {path: text.encode() for path, text in files.items()})
    env = {"HOME": str(tmp_path), "KUBECONFIG": os.devnull}
    done = await run_command([await program("helm"), "template", tmp_path], env=env, stdin="", timeout=120)
    assert done.returncode == 0, done.stderr
    answers = [word == "true" for word in done.stdout.split("'")[1].split()]
    ours = [Range.parse(text).allows(Version.parse(version)) for text, version in cases]
    assert [case for case, one, other in zip(cases, ours, answers, strict=True) if one != other] == []


def test_a_skip_range_holds_pre_releases_by_their_order():
    candidate, skipped = Version.parse("0.9.0-rc.1"), Range.parse(">=0.8.0 <0.11.0")
    assert (skipped.spans(candidate), skipped.allows(candidate)) == (True, False)


@pytest.mark.parametrize(
    "text", [" ", "latest", "1.2.3.4", ">=", "1.0 ||", "1.0,", ">>1", "\u0661.2", "1.2.3-", "1 - "]
)
def test_what_is_no_range_is_refused(text):
    with pytest.raises(ValueError, match="is not a version range"):
        Range.parse(text)


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        (">=1.0.0 <1.1.0 !1.0.1", "1.0.2", "1.0.1"),
        ("==1.0.0 || >= 2.0.0", "1.0.0", "1.0.1"),
        ("<=1.2.x", "1.3.0-rc.1", "1.3.0"),
        (">1.x", "2.0.0", "2.0.0-rc.1"),
    ],
)
def test_a_skip_range_has_all_the_syntax_of_blang_semver(text, inside, outside):
    assert [Range.parse(text).spans(Version.parse(each)) for each in (inside, outside)] == [True, False]
