"""What a package exports belongs to that package, wherever its source is."""

import pickle
import subprocess
import sys
import typing

import pytest

from scripts import inventory
from upwell import Cause, ObjectRef

PACKAGES = inventory.packages()
CLASSES = {
    f"{package.__name__}.{name}": value
    for package in PACKAGES
    for name in package.__all__
    if isinstance(value := getattr(package, name), type)
}


def test_public_classes_report_a_public_module():
    reported = {f"{cls.__module__}.{cls.__qualname__}": cls for cls in CLASSES.values()}
    assert [path for path, cls in reported.items() if CLASSES.get(path) is not cls] == []


@pytest.mark.parametrize("cls", CLASSES.values(), ids=CLASSES)
def test_a_quoted_annotation_of_a_field_names_only_its_own_class(cls):
    # Python looks quoted names up in `__module__`, where only the class itself is sure to be loaded.
    fields = type("Fields", (), {"__annotations__": dict(cls.__annotations__)})
    assert typing.get_type_hints(fields, {}, {cls.__name__: cls}).keys() == cls.__annotations__.keys()


def test_a_pickle_holds_public_names():
    cause = Cause(
        reason="Broken", message="it broke", terminal=False, object=ObjectRef(api_version="v1", kind="Pod", name="web")
    )
    data = pickle.dumps(cause)
    assert pickle.loads(data) == cause
    assert b"upwell." not in data


def test_a_traceback_shows_the_public_name():
    code = "import upwell; raise upwell.SetupError('no')"
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False).stderr
    assert stderr.splitlines()[-1] == "upwell.SetupError: no"
