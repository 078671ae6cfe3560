"""The order in which the cache takes in what the watch, our writes and our loads say."""

import pytest

from tests.runtime.pure.virtual import CONFIG_MAPS, Owners, raw
from upwell.runtime.cache.queries import Selector
from upwell.runtime.cache.store import NO_VERSION, Store

A = ("shop", "a")


class Told(list):
    __hash__ = object.__hash__

    def __bool__(self):
        return True

    def related_changed(self, store, key, uid, version):
        self.append((key[1], version))


@pytest.fixture
def parent():
    return Told()


@pytest.fixture
def store(parent):
    store = Store(CONFIG_MAPS, Owners(w=parent))
    relist(store, 1)
    return store


def relist(store, version, *items):
    store.begin_list()
    for item in items:
        store.listed(item)
    store.end_list(version)


def read(store, query, reader, *found):
    interest = store.watch(query, reader)
    with store.first_read(interest), store.loading() as load:
        store.loaded(load, found)
    return interest


def test_a_late_watch_does_not_undo_our_write(store, parent):
    store.absorb(raw("a", 5, parent="w"))
    for version in (4, 5):
        store.watched(raw("a", version, parent="w"))
    assert (store.entries[A].version, parent) == (5, [("a", 5)])


def test_a_late_reply_does_not_bring_back_what_the_watch_saw_deleted(store, parent):
    store.watched(raw("a", 5, parent="w"))
    store.watched(raw("a", 6, parent="w"), deleted=True)
    store.absorb(raw("a", 5, parent="w"))
    assert (store.entries, parent) == ({}, [("a", 5), ("a", NO_VERSION)])


def test_a_late_load_does_not_bring_it_back_either_and_is_repeated_after_a_list(store):
    store.watch(A, Told())
    with store.loading() as load:
        store.watched(raw("a", 6), deleted=True)
    assert (store.loaded(load, [raw("a", 5)]), store.entries) == ([], {})

    with store.loading() as load:
        relist(store, 9)
    assert store.loaded(load, [raw("a", 7)]) is None


def test_a_list_drops_what_it_lacks_but_not_what_we_wrote_since(store):
    store.watched(raw("a", 2, parent="w"))
    store.begin_list()
    store.absorb(raw("b", 9, parent="w"))
    store.end_list(8)
    assert store.children_of("w") == [("shop", "b")]


def test_a_list_wins_after_a_restore_has_turned_the_versions_back(store):
    store.watched(raw("a", 90, parent="w"))
    relist(store, 20, raw("a", 10, parent="w"))
    assert store.entries[A].version == 10


def test_an_object_is_kept_only_while_it_is_read_and_its_reader_hears_of_it_leaving_a_selector(store):
    reader, query = Told(), Selector.of("shop", {"app": "web"})
    store.watched(raw("unread", 2))
    interest = read(store, query, reader, raw("a", 3, labels={"app": "web"}), raw("b", 4, labels={"app": "web"}))
    store.watched(raw("b", 5, labels={"app": "db"}))
    assert (interest.members, reader[-1][0]) == ({A}, "b")

    store.release(query, reader)
    store.watched(raw("b", 6))
    assert store.entries == {}


def test_a_first_read_wakes_nobody_who_waits_for_it_and_all_who_saw_an_older_version(store):
    early, late = Told(), Told()
    read(store, A, early, raw("a", 2))
    read(store, Selector.of("shop", {}), late, raw("a", 3))
    assert (early, late) == ([("a", 3)], [])


@pytest.mark.parametrize(("versions", "wakes"), [((3, 4, 6), False), ((3, 4, 5, 6), True)])
def test_a_change_that_an_unguarded_write_of_ours_overtakes_still_notifies(store, versions, wakes):
    reader = Told()
    read(store, A, reader, raw("a", 3))
    for ours in (6, 4):
        store.absorb(raw("a", ours), guarded=False)
    for version in versions:
        store.watched(raw("a", version))
    assert (("a", NO_VERSION) in reader) == wakes


def test_a_list_that_overtakes_the_reply_to_an_unguarded_write_hides_no_change(store):
    reader = Told()
    read(store, A, reader, raw("a", 3))
    store.begin_list()
    store.listed(raw("a", 5))
    store.end_list(5)
    store.absorb(raw("a", 5), guarded=False)
    assert ("a", NO_VERSION) in reader
