"""What a label shard keeps of the children that its watch receives."""

from tests.runtime.pure.test_store import Told, read, relist
from tests.runtime.pure.virtual import CONFIG_MAPS, Owners, raw
from upwell.runtime.cache.shard import PassedOver
from upwell.runtime.cache.store import Store

CHILDREN = (raw("mine", 1, parent="here"), raw("theirs", 2, parent="elsewhere"))


def shard():
    owners = Owners(here=Told())
    store = Store(CONFIG_MAPS, owners, is_sharded=True)
    relist(store, 2, *CHILDREN)
    return store, owners


def names(store):
    return {name for _, name in store.entries}


def test_another_shard_s_child_is_kept_only_while_it_is_read():
    (store, _), reader = shard(), Told()
    assert names(store) == {"mine"}

    read(store, ("shop", "theirs"), reader, CHILDREN[1])
    assert names(store) == {"mine", "theirs"}

    store.release(("shop", "theirs"), reader)
    assert names(store) == {"mine"}


def test_children_follow_their_parents_and_only_a_parent_that_was_passed_over_needs_a_list():
    store, owners = shard()
    assert [uid in store.passed_over for uid in ("here", "elsewhere", "new")] == [False, True, False]

    owners["elsewhere"] = owners.pop("here")
    store.drop_unwanted(store.children_of("here"))
    assert not names(store)
    assert "here" in store.passed_over

    relist(store, 2, *CHILDREN)
    assert names(store) == {"theirs"}
    assert "elsewhere" not in store.passed_over


def test_parents_that_come_and_go_elsewhere_are_not_remembered_for_ever():
    passed_over = PassedOver()
    for number in range(20_000):
        passed_over.add(f"listed-{number}")
    passed_over.end_list()

    for number in range(30_000):
        passed_over.add(f"churn-{number}")
    assert not passed_over.is_overgrown
    passed_over.add("one more")
    assert passed_over.is_overgrown
