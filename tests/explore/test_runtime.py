"""The search on operators that between them use every call of `Context`."""

import pytest

from tests.explore.operators import SEARCHES

pytestmark = pytest.mark.usefixtures("servers")

# At least 5,000 in all. Those whose steps cost the most have the fewest.
SOAK_STEPS = {"tokens": 1900, "buckets": 1600, "databases": 800, "peers": 400, "shop": 300, "sites": 300, "probes": 300}


@pytest.mark.parametrize("name", SEARCHES)
async def test_a_short_search_finds_no_breach(explore, name):
    operator, examples = SEARCHES[name]
    assert (await explore(operator, examples=examples, steps=20)).disturbances >= 20


@pytest.mark.soak
@pytest.mark.parametrize("name", SEARCHES)
async def test_a_long_search_finds_no_breach(explore, name):
    operator, examples = SEARCHES[name]
    result = await explore(operator, examples=examples, seed=1, steps=SOAK_STEPS[name], parallel=12)
    assert result.disturbances >= SOAK_STEPS[name]
