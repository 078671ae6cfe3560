"""Each rule catches a status writer that breaks it, against the real API server."""

import pytest

from tests.faults.gadgets import GADGET, Writer, condition, contract, gadget, install_gadgets
from tests.runtime.widgets import Part, Widget, operator_of, part, widget
from upwell import Failure, Stalled
from upwell.diagnose.lint.checker import Checker
from upwell.diagnose.lint.rules import Rule
from upwell.testing import Cluster


def cause(reason="Broken", *causes, terminal=False, message="it broke"):
    return {"reason": reason, "message": message, "terminal": terminal, "causes": list(causes)}


def chain(levels):
    return cause("Deep", chain(levels - 1)) if levels > 1 else cause()


def plain(*conditions, generation=2, **fields):
    return {"observedGeneration": generation, "conditions": list(conditions), **fields}


def retrying(failure):
    return contract(NOT_READY, condition("Reconciling", True, "RetryingAfterFailure"), failure=failure)


def stalled(failure):
    return contract(NOT_READY, condition("Stalled", True), failure=failure)


READY, NOT_READY = condition("Ready", True), condition("Ready", False, "Broken")
LONG_AGO = "2020-01-01T00:00:00Z"

BREACHES = [
    ("unexplained", [plain(condition("Ready", False, ""))]),
    ("illegal-state", [contract(NOT_READY)]),
    ("illegal-state", [contract(READY, failure=cause())]),
    ("illegal-state", [stalled(cause())]),
    ("illegal-state", [retrying(cause(terminal=True))]),
    ("wrong-terminal", [stalled(cause("ChildFailed", cause(), terminal=True))]),
    ("wrong-terminal", [retrying(cause("ChildFailed", cause(terminal=True)))]),
    ("flapping", [plain(NOT_READY), plain(condition("Ready", False, "Retrying"))] * 4),
    ("no-generation", [{"conditions": [READY]}]),
    ("wrong-generation", [plain(READY, generation=3)]),
    ("wrong-generation", [plain(NOT_READY), plain(NOT_READY, generation=1)]),
    ("stale-ready", [plain(READY, generation=1)]),
    ("contradiction", [plain(READY, condition("Stalled", True))]),
    ("malformed-failure", [retrying({"reason": "Broken"})]),
    ("malformed-failure", [retrying(cause("not found"))]),
    ("malformed-failure", [retrying(cause("Many", cause(), cause()))]),
    ("out-of-bounds", [retrying(chain(9))]),
    ("out-of-bounds", [retrying(cause(message="é" * 1025))]),
    ("out-of-bounds", [retrying(cause("Many", *(cause(f"Broken{n}") for n in range(21))))]),
    ("out-of-bounds", [retrying(cause("Many", *(cause(f"Broken{n}", message="x" * 2000) for n in range(17))))]),
    ("transition-time", [plain(READY | {"lastTransitionTime": LONG_AGO}), plain(READY)]),
    ("transition-time", [plain(each | {"lastTransitionTime": LONG_AGO}) for each in (READY, NOT_READY)]),
    ("needless-writes", [plain(READY, checkedAt=f"2030-01-01T00:00:0{n}Z") for n in range(4)]),
    ("endless-writes", [plain(READY, checks=n) for n in range(11)]),
    ("leaked-credential", [retrying(cause("Clone", cause(message="cannot clone https://bot:hunter22@git.test/a")))]),
    ("illegal-condition", [plain(condition("Ready", False, "not found"))]),
    ("illegal-condition", [plain(READY | {"status": True})]),
    ("illegal-condition", [plain(READY, READY)]),
    ("illegal-condition", [plain(READY | {"lastTransitionTime": "yesterday"})]),
]
LAWFUL = [
    contract(condition("Ready", False, "Deploying"), condition("Reconciling", True)),
    retrying(cause("ChildFailed", chain(7), cause(terminal=True, message="é" * 1024))),
    stalled(cause("ChildFailed", cause(terminal=True, message="https://[secret]@git.test"), terminal=True)),
    contract(READY),
]


@pytest.fixture
async def writer(cluster):
    await install_gadgets(cluster)
    await cluster.contract.watch(GADGET)
    async with Writer(cluster) as writer:
        yield writer


async def at_generation_2(cluster, name):
    return await cluster.patch(await cluster.apply(gadget(name)), {"spec": {"size": 2}})


async def test_each_broken_writer_is_caught_by_its_rule_alone_and_a_lawful_one_by_none(cluster, writer):
    histories = {f"case-{number}": statuses for number, (_, statuses) in enumerate(BREACHES)} | {"lawful": LAWFUL}
    for name, statuses in histories.items():
        await writer.write(await at_generation_2(cluster, name), *statuses)

    breaches = await cluster.contract.breaches()
    found = [(breach.object.name, str(breach.rule)) for breach in breaches]
    assert found == [(f"case-{number}", rule) for number, (rule, _) in enumerate(BREACHES)]
    assert not any("hunter22" in str(breach) for breach in breaches)
    cluster.contract.allow(*(rule for rule, _ in BREACHES))


def test_every_rule_has_a_case_here_or_in_the_tests_of_lint():
    elsewhere = {"failing-child", "no-ready-condition"}
    assert {rule for rule, _ in BREACHES} | elsewhere == set(map(str, Rule))


async def test_a_breach_by_an_operator_fails_the_test_at_its_end_unless_the_test_opts_out(control_plane):
    attempts = []

    async def now_and_then(obj, ctx):
        attempts.append(obj)
        raise Failure("Odd" if len(attempts) % 2 else "Even", "no luck", after=0.01)

    async def run_a_test(**arguments):
        attempts.clear()
        async with Cluster(control_plane) as cluster:
            await cluster.run(operator_of(now_and_then), **arguments)
            await cluster.apply(widget())
            await cluster.eventually(lambda: len(attempts) > 8)

    with pytest.raises(AssertionError, match=r"(?s)Widget/w: flapping \(guarantee 3\).*contract.allow\('flapping'\)"):
        await run_a_test()
    await run_a_test(check=False)


async def test_an_operator_in_another_process_is_checked_though_it_installs_its_crd_later(cluster, tmp_path):
    source = tmp_path / "clocks.py"
    source.write_text(
        "import datetime\n"
        "from upwell import Operator, Resource, Status\n"
        "class ClockStatus(Status):\n"
        "    now: str = ''\n"
        "class Clock(Resource, group='checker.test.upwell.dev', version='v1'):\n"
        "    status: ClockStatus\n"
        "operator = Operator('clocks')\n"
        "@operator.reconcile(Clock, resync=0.1)\n"
        "async def tick(clock, ctx):\n"
        "    clock.status.now = datetime.datetime.now().isoformat()\n"
    )
    await cluster.spawn(source, "--install-crds", "-n", cluster.namespace)
    clock = {"apiVersion": "checker.test.upwell.dev/v1", "kind": "Clock", "metadata": {"name": "wall"}}
    await cluster.eventually(lambda: cluster.apply(clock))

    assert [str(breach.rule) for breach in await cluster.eventually(cluster.contract.breaches)] == ["needless-writes"]
    cluster.contract.allow("needless-writes")


async def test_a_parent_that_turns_ready_over_a_failing_child_is_caught(cluster):
    async def ignore_the_child(obj, ctx):
        await cluster.until(await ctx.apply(part(), judge=False), verdict="failing")

    async def fail(obj, ctx):
        raise Stalled("Cracked", "it is cracked")

    operator = operator_of(ignore_the_child, owns=[Part])
    operator.reconcile(Part)(fail)
    await cluster.run(operator)
    await cluster.contract.watch(Widget)
    await cluster.until(await cluster.apply(widget()), ready=True)

    assert list(map(str, await cluster.contract.breaches())) == [
        "Widget/w: failing-child (guarantee 4): it is ready, and Part/p fails with Cracked"
    ]
    cluster.contract.allow("failing-child")


async def test_what_the_test_writes_by_hand_is_not_held_against_the_operator(cluster, writer):
    obj, nonsense = await at_generation_2(cluster, "g"), plain(READY, condition("Stalled", True))
    await cluster.patch(obj, {"status": nonsense}, subresource="status")
    await writer.write(obj, nonsense | {"note": "the operator's own field"})
    patch = '{"status": {"observedGeneration": 7}}'
    assert not (await cluster.kubectl("patch", "gadget/g", "--subresource=status", "--type=merge", "-p", patch)).stderr

    assert await cluster.contract.breaches() == []


async def test_an_unknown_rule_is_refused_with_the_known_ones(cluster):
    with pytest.raises(ValueError, match=r"'flaping' is no rule.*flapping"):
        cluster.contract.allow("flaping")


def version(generation, status):
    obj = gadget("g")
    return obj | {"metadata": {"name": "g", "uid": "1", "generation": generation}, "status": status}


@pytest.mark.parametrize(("caught_up_at", "rules"), [(10.9, []), (11, [Rule.STALE_READY])])
def test_a_ready_from_before_an_edit_counts_once_it_has_lasted_the_grace(caught_up_at, rules):
    checker = Checker(grace=10)
    checker.see(version(1, plain(READY, generation=1)), at=0)
    checker.see(version(2, plain(READY, generation=1)), at=1)
    checker.see(version(2, plain(READY)), at=caught_up_at)
    checker.look(at=100)
    assert [breach.rule for breach in checker.breaches] == rules


def test_nothing_is_concluded_across_a_gap_in_the_watch():
    checker = Checker(grace=10)
    checker.see(version(2, plain(READY | {"lastTransitionTime": LONG_AGO}, generation=1)), at=0)
    checker.interrupt()
    checker.see(version(2, plain(READY)), at=60, listed=True)
    assert checker.breaches == []


def test_a_failure_that_returns_after_edits_or_long_rests_is_not_flapping():
    edited, rested = Checker(grace=10), Checker(grace=10)
    for n in range(1, 20):
        ready = (NOT_READY if n % 2 else READY) | {"lastTransitionTime": f"20{n:02}-01-01T00:00:00Z"}
        edited.see(version(n, plain(ready, generation=n)), at=n)
        rested.see(version(2, plain(ready)), at=200 * n)
    assert edited.breaches == rested.breaches == []


@pytest.mark.parametrize(
    "status",
    [
        None,
        "fine",
        {"conditions": {"Ready": {"status": True}}},
        {"conditions": [None, 3, {"type": 4, "status": [], "lastTransitionTime": 5}], "observedGeneration": "2"},
        {"contract": "upwell.dev/v1", "failure": "oops", "conditions": "none"},
        contract(NOT_READY, failure=chain(200)),
    ],
)
def test_a_status_of_any_shape_is_a_breach_and_no_crash(status):
    checker = Checker(grace=0)
    for at, each in enumerate([{}, status, {"note": "x"}, status]):
        checker.see(version(2, each), at=at)
    assert checker.breaches
