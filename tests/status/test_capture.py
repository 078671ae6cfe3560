import asyncio

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from upwell import Cause, Failure, Outcome, Redactor, Stalled, Status, Waiting, cause_of
from upwell.status.bounds import bound
from upwell.status.capture import cause_with_steps, combine, waiting_in
from upwell.status.report import contract_report
from upwell.status.text import is_legal_reason


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no")


def chained(error, cause):
    error.__cause__ = cause
    return error


texts = st.text(st.characters(), max_size=20)
anything = texts | st.none() | st.integers() | st.binary(max_size=5)
plain = st.one_of(
    st.builds(lambda kind, value: kind(value), st.sampled_from([ValueError, KeyError, OSError, SystemExit]), anything),
    st.builds(lambda name: type(name, (Exception,), {})(), st.text("_é9A", min_size=1, max_size=4)),
    st.builds(Unprintable),
    st.builds(Failure, anything, anything),
    st.builds(Stalled, texts, texts),
)
exceptions = st.recursive(
    plain,
    lambda inner: st.one_of(
        st.builds(chained, plain, inner),
        st.builds(BaseExceptionGroup, texts, st.lists(inner, min_size=1, max_size=4)),
        st.builds(Failure, texts, texts, causes=st.lists(inner, max_size=4)),
    ),
    max_leaves=10,
)


@given(exceptions)
def test_any_exception_gives_a_valid_status(error):
    outcome = Outcome(failure=bound(Redactor().tree(cause_of(error))))
    stored = contract_report(3, outcome).onto({}, now="2026-01-01T00:00:00Z", redactor=Redactor())
    status = msgspec.json.decode(msgspec.json.encode(stored), type=Status)

    true = {condition.type for condition in status.conditions if condition.is_true}
    assert true == {"Stalled" if status.failure.terminal else "Reconciling"}
    assert status.condition("Ready").status == "False"
    assert all(is_legal_reason(condition.reason) for condition in status.conditions)


def test_a_chain_becomes_a_path_that_ends_in_the_first_error():
    tree = cause_of(chained(Stalled("NoDatabase", "cannot connect"), chained(OSError("refused"), KeyError("host"))))
    assert [(each.reason, each.message, each.terminal) for each in tree.walk()] == [
        ("NoDatabase", "cannot connect", True),
        ("OSError", "refused", False),
        ("KeyError", "'host'", False),
    ]


async def test_a_timeout_is_its_own_root_cause_and_not_the_cancellation_that_enforced_it():
    with pytest.raises(TimeoutError) as raised:
        async with asyncio.timeout(0.001):
            await asyncio.Event().wait()
    assert [node.reason for node in cause_of(raised.value).walk()] == ["TimeoutError"]
    raised.value.__cause__ = OSError("no route")
    assert cause_of(raised.value).root_cause.message == "no route"


def test_a_chain_that_is_a_cycle_or_very_long_still_ends():
    first, second = ValueError("first"), ValueError("second")
    assert [each.message for each in cause_of(chained(first, chained(second, first))).walk()] == ["first", "second"]

    error = ValueError("root")
    for n in range(5000):
        error = chained(ValueError(n), error)
    assert bound(Redactor().tree(cause_of(error))).root_cause.message == "root"


def test_a_group_is_terminal_only_if_all_of_it_is():
    stalled = Stalled("A", "a")
    assert cause_of(ExceptionGroup("g", [stalled, Stalled("B", "b")])).terminal
    assert not cause_of(ExceptionGroup("g", [stalled, ValueError("b")])).terminal


def test_an_illegal_reason_is_made_legal_and_its_words_are_kept():
    tree = cause_of(Failure("not found", "no such bucket"))
    assert (tree.reason, tree.message) == ("NotFound", "not found: no such bucket")


def test_notes_are_part_of_the_message():
    error = ValueError("bad row")
    error.add_note("line 7")
    assert cause_of(error).message == "bad row\nline 7"


def test_a_failure_outranks_waits_and_waits_alone_are_one_wait():
    error = ValueError("boom")
    assert combine([Waiting("A", "a"), error]) is error
    wait = waiting_in(ExceptionGroup("g", [Waiting("A", "a", after=9), Waiting("B", "b", after=2)]))
    assert (wait.reason, wait.message, wait.after) == ("A", "a (and 1 more)", 2)


def test_a_stored_tree_can_be_raised_as_it_is():
    leaf = Cause(reason="Leaf", message="leaf", terminal=True)
    tree = Cause(reason="Top", message="top", terminal=True, step="Load", causes=(leaf,), omitted=3)
    assert cause_of(Failure.from_cause(tree)) == tree


def test_a_step_that_a_failure_names_outranks_the_one_that_it_left():
    assert cause_with_steps(Failure("Bad", "bad", step="Render"), lambda _: "Fetch").step == "Render"
    assert cause_with_steps(Failure("Bad", "bad"), lambda _: "Fetch").step == "Fetch"
