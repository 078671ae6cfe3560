"""The index behind `ctx.list(where=)`, against a plain filter."""

import json
import random

import pytest

from tests.runtime.pure.virtual import CONFIG_MAPS, Owners, raw
from tests.runtime.widgets import Widget
from upwell.runtime.cache.field_index import Where, values_at
from upwell.runtime.cache.queries import Selector
from upwell.runtime.cache.store import Store
from upwell.runtime.handler.decoding import check_path

ALL = Selector.of("", {}, wakes=False)


class Reader:
    woken = False

    def related_changed(self, store, key, uid, version):
        self.woken = True


@pytest.mark.parametrize(
    ("obj", "path", "values"),
    [
        ({"spec": {"on": True}}, "spec.on", {b"true"}),
        ({"spec": {"volumes": [{"secret": "a"}, {}, {"secret": "b"}]}}, "spec.volumes.secret", {b'"a"', b'"b"'}),
        ({"spec": {"ports": [80, 443]}}, "spec.ports", {b"80", b"443"}),
        ({"labels": {"example.com/app": "web"}}, "labels.example.com/app", {b'"web"'}),
        ({"spec": "text"}, "spec.nodeName", {b"null"}),
    ],
)
def test_a_path_leads_through_lists_and_keys_with_dots(obj, path, values):
    assert values_at(obj, path) == values


@pytest.mark.parametrize("fields", [{"spec.names": ["a"]}, {"spec..name": "a"}, "spec.nodeName=a"])
def test_what_could_never_match_is_refused(fields):
    with pytest.raises(TypeError):
        Where.of(ALL, fields)


def test_a_fields_name_in_python_is_corrected():
    check_path(Widget, "status.conditions.lastTransitionTime")
    check_path(Widget, "metadata.labels.snake_case")
    with pytest.raises(TypeError, match="write lastTransitionTime for last_transition_time"):
        check_path(Widget, "status.conditions.last_transition_time")


def test_a_change_wakes_just_the_readers_that_match_it_before_or_after():
    rng, store, data, readers = random.Random(0), Store(CONFIG_MAPS, Owners()), {}, {}
    store.watch(ALL, keeper := Reader())

    def matches(fields, values):
        return values is not None and all(values.get(path[5:]) == value for path, value in fields.items())

    for version in range(1, 600):
        if readers and rng.random() < 0.5:
            reader = rng.choice(list(readers))
            store.release(Where.of(ALL, readers.pop(reader)), reader)
        else:
            fields = {f"data.{name}": rng.choice([1, 2, None]) for name in rng.sample("xyz", rng.randint(1, 2))}
            readers[reader := Reader()] = fields
            found = store.watch_fields(Where.of(ALL, fields), reader)
            assert {name for _, name in found} == {name for name in data if matches(fields, data[name])}
        name, is_deleted = rng.choice("abcde"), rng.random() < 0.2
        before = data.pop(name, None)
        if not is_deleted:
            data[name] = {key: rng.randint(1, 2) for key in rng.sample("xyz", 2)}
        obj = json.loads(raw(name, version)) | {"data": data.get(name)}
        store.watched(json.dumps(obj).encode(), deleted=is_deleted)
        for reader, fields in readers.items():
            assert reader.woken == (matches(fields, before) or matches(fields, data.get(name)))
            reader.woken = False
    assert not keeper.woken
