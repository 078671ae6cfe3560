"""The pytest fixtures. Pytest loads this wherever upwell is installed, so it imports nothing until one is used."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from upwell.local import ControlPlane
    from upwell.testing import Cluster, Explorer, Sweep

_SWEEP_COUNTS = "crash sweep"
_EXPLORE_COUNTS = "explore"
_WHOLE_SWEEP_SECONDS = 4 * 3600


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("upwell").addoption(
        "--require-real-node", action="store_true", help="fail, and do not skip, where a real node cannot run"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "real_node: its `cluster` has a real kubelet, which runs containers")
    config.addinivalue_line("markers", "soak: takes long, as a whole crash sweep does; -m 'not soak' leaves it out")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Make two tests of each that uses `sweep`: a sample, and the whole sweep under the `soak` mark."""
    if "_sweep_is_whole" in metafunc.fixturenames:
        marks = [pytest.mark.soak]
        if metafunc.config.pluginmanager.hasplugin("timeout"):
            marks.append(pytest.mark.timeout(_WHOLE_SWEEP_SECONDS))
        both = [pytest.param(False, id="sample"), pytest.param(True, id="whole", marks=marks)]
        metafunc.parametrize("_sweep_is_whole", both)


def pytest_runtest_logfinish() -> None:
    """Keep a word that was a secret in one test from being hidden in the logs of the next."""
    if secrets := sys.modules.get("upwell.runtime.telemetry.secrets"):
        secrets.KNOWN.clear()


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = [report for report in terminalreporter.getreports("") if getattr(report, "when", "") == "teardown"]
    for wanted, title in ((_SWEEP_COUNTS, "crash sweeps"), (_EXPLORE_COUNTS, "explore")):
        lines = [
            f"{report.nodeid}: {counts}"
            for report in reports
            for name, counts in report.user_properties
            if name == wanted
        ]
        if lines:
            terminalreporter.section(title)
            terminalreporter.line("\n".join(lines))


@pytest.fixture(scope="session")
def control_plane_options() -> dict[str, Any]:
    """Arguments for the session's `ControlPlane`. Override this in the topmost conftest.py to set some."""
    return {}


@pytest.fixture(scope="session")
def control_plane(control_plane_options: dict[str, Any]) -> Iterator[ControlPlane]:
    """A real control plane with a simulated node, shared by the session's tests; under xdist, one for each worker."""
    with _running(control_plane_options) as plane:
        yield plane


@pytest.fixture(scope="session")
def _real_control_plane(control_plane_options: dict[str, Any], pytestconfig: pytest.Config) -> Iterator[ControlPlane]:
    options = {**control_plane_options, "nodes": 1, "real_node": True}
    with _running(options, may_skip=not pytestconfig.getoption("require_real_node")) as plane:
        yield plane


@pytest.fixture
def _plane_of_test(request: pytest.FixtureRequest) -> ControlPlane:
    name = "_real_control_plane" if request.node.get_closest_marker("real_node") else "control_plane"
    plane: ControlPlane = request.getfixturevalue(name)
    return plane


@contextmanager
def _running(options: dict[str, Any], *, may_skip: bool = False) -> Iterator[ControlPlane]:
    from upwell.errors import CannotSeal, SetupError

    with ExitStack() as stack:
        try:
            from upwell.local import ControlPlane
            from upwell.testing.background import in_background

            plane = stack.enter_context(in_background(ControlPlane(**{"audit": True, **options})))
        except SetupError as error:
            if may_skip and isinstance(error, CannotSeal):
                raise pytest.skip.Exception(str(error)) from None
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield plane


@pytest.fixture
def sweep(control_plane: ControlPlane, _sweep_is_whole: bool, request: pytest.FixtureRequest) -> Iterator[Sweep]:
    """`await sweep(scenario)` repeats a scenario with a crash at its operator's writes, and compares the ends."""
    from upwell.testing import Sweep

    sweep = Sweep(control_plane, whole=_sweep_is_whole)
    yield sweep
    request.node.user_properties.extend((_SWEEP_COUNTS, str(result)) for result in sweep.results)


@pytest.fixture
def explore(control_plane: ControlPlane, request: pytest.FixtureRequest) -> Iterator[Explorer]:
    """`await explore(operator, examples=[...])` disturbs an operator at random, and checks the ten guarantees."""
    from upwell.testing import Explorer

    explore = Explorer(control_plane)
    yield explore
    request.node.user_properties.extend((_EXPLORE_COUNTS, str(result)) for result in explore.results)


if TYPE_CHECKING or find_spec("pytest_asyncio"):
    import pytest_asyncio

    @pytest_asyncio.fixture
    async def cluster(_plane_of_test: ControlPlane) -> AsyncIterator[Cluster]:
        """A fresh namespace on the session's control plane, with the means to run operators and wait on objects."""
        from upwell.testing import Cluster

        async with Cluster(_plane_of_test) as cluster:
            yield cluster

else:

    @pytest.fixture
    def cluster():
        """Not available: needs the `testing` extra."""
        pytest.fail("the cluster fixture needs the 'testing' extra: pip install 'upwell[testing]'", pytrace=False)
