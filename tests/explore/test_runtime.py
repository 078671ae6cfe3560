"""The search on operators that between them use every call of `Context`."""

import pytest

from tests.explore.operators import SEARCHES

pytestmark = pytest.mark.usefixtures("servers")

# 5,000 in all. The shop has fewer because its pods make it the dearest.
SOAK_STEPS = {"databases": 1500, "peers": 1200, "buckets": 1000, "tokens": 900, "shop": 400}


@pytest.mark.parametrize("name", SEARCHES)
async def test_a_short_search_finds_no_breach(explore, name):
    operator, examples = SEARCHES[name]
    assert (await explore(operator, examples=examples, steps=20)).disturbances >= 20


@pytest.mark.soak
@pytest.mark.parametrize("name", SEARCHES)
async def test_a_long_search_finds_no_breach(explore, name):
    operator, examples = SEARCHES[name]
    result = await explore(operator, examples=examples, seed=1, steps=SOAK_STEPS[name], parallel=8)
    assert result.disturbances >= SOAK_STEPS[name]
