"""The pytest fixtures. Pytest loads this wherever upwell is installed, so it imports nothing until one is used."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from upwell.local import ControlPlane
    from upwell.testing import Cluster


@pytest.fixture(scope="session")
def control_plane_options() -> dict[str, Any]:
    """Arguments for the session's `ControlPlane`. Override this in the topmost conftest.py to set some."""
    return {}


@pytest.fixture(scope="session")
def control_plane(control_plane_options: dict[str, Any]) -> Iterator[ControlPlane]:
    """A real control plane with a simulated node, shared by the session's tests; under xdist, one for each worker."""
    from upwell.status.errors import SetupError

    with ExitStack() as stack:
        try:
            from upwell.local import ControlPlane
            from upwell.testing.background import in_background

            plane = stack.enter_context(in_background(ControlPlane(**{"audit": True, **control_plane_options})))
        except SetupError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield plane


if TYPE_CHECKING or find_spec("pytest_asyncio"):
    import pytest_asyncio

    @pytest_asyncio.fixture
    async def cluster(control_plane: ControlPlane) -> AsyncIterator[Cluster]:
        """A fresh namespace on the session's control plane, with the means to run operators and wait on objects."""
        from upwell.testing import Cluster

        async with Cluster(control_plane) as cluster:
            yield cluster

else:

    @pytest.fixture
    def cluster():
        """Not available: needs the `testing` extra."""
        pytest.fail("the cluster fixture needs the 'testing' extra: pip install 'upwell[testing]'", pytrace=False)
