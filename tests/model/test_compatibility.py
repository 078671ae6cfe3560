import pytest

from upwell.model.compatibility import unsafe_changes

STRING = {"type": "string"}
NUMBER = {"type": "number"}
FREE_FORM = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def crd(spec=STRING, *, scope="Namespaced", versions=("v1",), stored=("v1",)):
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {
        "metadata": {"name": "things.example.com"},
        "spec": {"scope": scope, "versions": [{"name": name, "schema": schema} for name in versions]},
        "status": {"storedVersions": list(stored)},
    }


def having(**properties):
    return {"type": "object", "properties": properties}


def ruled(*rules, message="no"):
    return STRING | {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule in rules]}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (having(a=STRING), having(a=STRING, b=having(c=STRING) | {"required": ["c"]})),
        (having(a=STRING) | {"required": ["a"]}, having(a=STRING)),
        (STRING | {"enum": ["a"]}, STRING | {"enum": ["b", "a"]}),
        (STRING | {"enum": ["a"], "pattern": "a", "maxLength": 1}, STRING),
        (NUMBER | {"minimum": 1, "maximum": 2}, NUMBER | {"minimum": 0, "maximum": 3, "exclusiveMaximum": True}),
        (NUMBER | {"minimum": 1, "exclusiveMinimum": True}, NUMBER),
        (STRING, STRING | {"description": "d", "title": "t", "example": "e", "nullable": False, "minLength": 0}),
        (ruled("a", "b"), ruled("b", message="reworded")),
        (having() | {"default": {}}, having(a=STRING | {"default": "x"}) | {"default": {"a": "x"}}),
    ],
)
def test_a_change_that_breaks_nobody_is_safe(old, new):
    assert unsafe_changes(crd(old), crd(new)) == []


@pytest.mark.parametrize(
    ("old", "new", "reason", "path", "loses_data"),
    [
        (having(a=having(b=STRING, c=STRING)), having(), "FieldRemoved", ".spec.a", True),
        (
            {"type": "array", "items": having(a=STRING)},
            {"type": "array", "items": having()},
            "FieldRemoved",
            ".spec[*].a",
            True,
        ),
        (having() | {"additionalProperties": STRING}, having(), "FieldRemoved", ".spec.*", True),
        (FREE_FORM | having(a=STRING), FREE_FORM, "FieldRemoved", ".spec.a", False),
        (having(a=STRING), STRING, "TypeChanged", ".spec", True),
        (having(), having(a=STRING) | {"required": ["a"]}, "RequiredAdded", ".spec.a", False),
        (NUMBER, NUMBER | {"default": 0}, "DefaultChanged", ".spec", False),
        (NUMBER | {"default": 1}, NUMBER | {"default": 2}, "DefaultChanged", ".spec", False),
        (NUMBER | {"default": 1}, NUMBER, "DefaultChanged", ".spec", False),
        (STRING, STRING | {"enum": ["a"]}, "EnumNarrowed", ".spec", False),
        (STRING | {"enum": ["a", "b"]}, STRING | {"enum": ["a", "c"]}, "EnumNarrowed", ".spec", False),
        (NUMBER, NUMBER | {"minimum": 0}, "BoundTightened", ".spec", False),
        (STRING | {"maxLength": 2}, STRING | {"maxLength": 1}, "BoundTightened", ".spec", False),
        (NUMBER | {"maximum": 1}, NUMBER | {"maximum": 1, "exclusiveMaximum": True}, "BoundTightened", ".spec", False),
        (STRING, STRING | {"pattern": "a"}, "UnknownChange", ".spec", False),
        (STRING | {"format": "uuid"}, STRING, "UnknownChange", ".spec", False),
        (ruled("a"), ruled("b"), "UnknownChange", ".spec", False),
        (FREE_FORM, having(a=STRING), "UnknownChange", ".spec", True),
    ],
)
def test_an_unsafe_change_is_reported_once_where_it_happens(old, new, reason, path, loses_data):
    changes = unsafe_changes(crd(old), crd(new))
    assert [(one.reason, one.version, one.path, one.loses_data) for one in changes] == [
        (reason, "v1", path, loses_data)
    ]


def test_only_a_stored_version_has_to_stay():
    live = crd(versions=["v1", "v2"], stored=["v1"])
    assert unsafe_changes(live, crd(versions=["v1", "v3"])) == []
    assert [one.message for one in unsafe_changes(live, crd(versions=["v2"]))] == [
        "things.example.com v1: a stored version was removed"
    ]


def test_the_scope_cannot_change():
    assert [one.reason for one in unsafe_changes(crd(), crd(scope="Cluster"))] == ["ScopeChanged"]


def test_a_message_names_the_keyword_and_stays_short():
    (change,) = unsafe_changes(crd(), crd(STRING | {"pattern": "a" * 10_000}))
    assert change.message.startswith('things.example.com v1 .spec: pattern "aaa')
    assert len(change.message) < 150


def test_a_lost_subresource_or_served_version_is_reported():
    def served(**subresources):
        found = crd(versions=list(subresources))
        for version in found["spec"]["versions"]:
            names = subresources[version["name"]]
            version |= {"served": names is not None, "subresources": {name: {} for name in names or ()}}
        return found

    live = served(v1=["status", "scale"], v2=[], v3=[], v4=None)
    changes = unsafe_changes(live, served(v1=["status"], v2=None))
    assert [(one.reason, one.message, one.loses_data) for one in changes] == [
        ("SubresourceRemoved", "things.example.com v1: /scale was removed", False),
        ("ServedVersionRemoved", "things.example.com v2: it is no longer served", False),
        ("ServedVersionRemoved", "things.example.com v3: it is no longer served", False),
    ]
    assert unsafe_changes(served(v1=[]), live) == []
