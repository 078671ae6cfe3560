import pytest

from tests.explore.operators import server_crd


@pytest.fixture
async def servers(cluster):
    await cluster.apply(server_crd())
