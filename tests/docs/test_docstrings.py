"""The `>>>` examples in docstrings print what they show. Fenced examples are checked in test_python.py."""

import ast
import doctest

import pytest

from tests.docs.python_samples import session_names
from tests.docs.samples import MODULES, ROOT, Sample


def sessions():
    for module in MODULES:
        if ">>> " in (source := (ROOT / module).read_text(encoding="utf-8")):
            for node in ast.walk(ast.parse(source)):
                match node:
                    case ast.Expr(value=ast.Constant(value=str(text))) if ">>> " in text:
                        yield Sample(module, node.lineno, "pycon", text)


def failures(sample):
    parser, report = doctest.DocTestParser(), []
    names = session_names("".join(example.source for example in parser.get_examples(sample.text)))
    test = parser.get_doctest(sample.text, names, str(sample), sample.page, sample.line - 1)
    doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(
        test, out=report.append
    )
    return "".join(report)


@pytest.mark.parametrize("sample", list(sessions()), ids=str)
def test_an_example_prints_what_it_shows(sample):
    assert not (report := failures(sample)), report


def test_a_wrong_result_would_be_found():
    assert "'abc'" in failures(Sample("x.py", 1, "pycon", ">>> clip('abc', max_bytes=9)\n'abd'\n"))
