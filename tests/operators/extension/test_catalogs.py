"""Reading catalogs, and choosing from them."""

import pytest
import yaml

from tests.operators.extension.content import catalog, catalog_documents, json_stream
from upwell import Failure
from upwell.operators.extension.catalog.index import Offer
from upwell.operators.extension.catalog.parse import parse_catalog
from upwell.operators.extension.catalog.resolve import resolve
from upwell.operators.extension.kinds.extension import BundleId, CatalogFilter


def notices(*references, message="Grüße: it’s over"):  # noqa: RUF001
    entries = [{"reference": reference, "message": message} for reference in references]
    return {"schema": "olm.deprecations", "package": "widget", "entries": entries}


DOCUMENTS = [*catalog_documents("1.0.0", "1.1.0"), notices({"schema": "olm.package"})]
TEXTS = {"c.yaml": yaml.safe_dump_all(DOCUMENTS, allow_unicode=True), "c.json": json_stream(DOCUMENTS).decode()}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_saved_another_way_is_read_the_same_or_refused_by_name(name, newline, encoding):
    files = {name: TEXTS[name].replace("\n", newline).encode(encoding)}
    if encoding == "cp1252":
        with pytest.raises(Failure, match=f"{name}, line"):
            parse_catalog(files)
    else:
        index = parse_catalog(files)
        assert index == parse_catalog({"c.yaml": TEXTS["c.yaml"].encode()})
        assert index["widget"].notice == DOCUMENTS[-1]["entries"][0]["message"]


def test_documents_may_be_in_any_file_and_order_among_unknown_ones():
    files = {f"deep/{9 - number}.json": json_stream([each | {"extra": 1}]) for number, each in enumerate(DOCUMENTS)}
    files |= {"other.yaml": b"schema: example.com/icon", "empty.yml": b"# nothing\n"}
    assert parse_catalog(files) == parse_catalog({"c.json": json_stream(DOCUMENTS)})


PACKAGE, CHANNEL, BUNDLE = catalog_documents("1.0.0")


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ([PACKAGE, CHANNEL], "olm.channel stable: its entry widget.v1.0.0 has no olm.bundle"),
        ([CHANNEL, BUNDLE], "its package widget has no olm.package"),
        ([PACKAGE, PACKAGE], "olm.package widget: the package is declared twice"),
        ([PACKAGE, BUNDLE, BUNDLE], "the bundle is declared twice"),
        ([PACKAGE, BUNDLE, CHANNEL, CHANNEL], "the channel is declared twice"),
        ([PACKAGE, BUNDLE | {"properties": []}], "0 properties of the type olm.package"),
        (
            [PACKAGE, BUNDLE | {"properties": [{"type": "olm.package", "value": {"version": 1.1}}]}],
            "version 1.1 is not",
        ),
        ([PACKAGE, BUNDLE, CHANNEL | {"name": 4.1}], "Expected `str`, got `float`"),
        ([PACKAGE, BUNDLE, CHANNEL | {"entries": [{"name": BUNDLE["name"], "skipRange": "old"}]}], "skipRange"),
        ([PACKAGE, notices({"schema": "olm.channel", "name": "beta"})], "olm.channel 'beta'"),
        ([PACKAGE, {"Schema": "olm.bundle"}], "document 2: it has no schema"),
        ([[PACKAGE]], "document 1: it has no schema"),
    ],
)
def test_a_broken_rule_names_its_file_and_entry(documents, words):
    with pytest.raises(Failure) as failed:
        parse_catalog({"team/c.json": json_stream(documents)})
    assert (failed.value.reason, failed.value.terminal) == ("InvalidCatalog", False)
    assert "team/c.json, " in failed.value.message
    assert words in failed.value.message


def test_an_emptied_folder_is_no_catalog():
    with pytest.raises(Failure, match=r"holds an olm\.package"):
        parse_catalog({})


def offer(*versions, name="main", priority=0, deprecated=()):
    references = [{"schema": "olm.bundle", "name": f"widget.v{version}"} for version in deprecated]
    return Offer(
        name, priority, parse_catalog(catalog(*versions) | {"d.json": json_stream([notices(*references)])})["widget"]
    )


def chosen(*offers, installed=None, **wanted):
    bundle = installed and BundleId(name=f"widget.v{installed}", version=installed)
    choice = resolve(CatalogFilter(package_name="widget", **wanted), offers, bundle)
    return f"{choice.offer.catalog} {choice.bundle.version}"


def test_an_upgrade_is_one_hop_unless_it_is_self_certified():
    main = offer("1.2.0", "1.9.0", "1.10.0")
    assert chosen(main) == "main 1.10.0"
    assert chosen(main, installed="1.2.0") == "main 1.9.0"
    assert chosen(main, installed="1.10.0") == "main 1.10.0"
    assert chosen(main, installed="1.10.0", version="1.2", upgrade_constraint_policy="SelfCertified") == "main 1.2.0"
    with pytest.raises(Failure, match="it has no successor"):
        chosen(main, installed="1.10.0", version="1.2")


def test_not_being_deprecated_outranks_priority_and_priority_outranks_the_version():
    assert chosen(offer("1.0.0", "2.0.0", deprecated=["2.0.0"])) == "main 1.0.0"
    assert chosen(offer("2.0.0"), offer("1.0.0", name="own", priority=1)) == "own 1.0.0"
    assert chosen(offer("1.0.0"), offer("2.0.0", name="own", priority=1, deprecated=["2.0.0"])) == "main 1.0.0"
    assert chosen(offer("1.0.0"), offer("2.0.0", name="own"), version="2") == "own 2.0.0"


def test_a_failure_lists_what_there_is_and_stays_short():
    with pytest.raises(Failure, match=r"it has 1\.499\.0, .* \(and 490 more\)$"):
        chosen(offer(*(f"1.{minor}.0" for minor in range(500))), version="2")
    with pytest.raises(Failure, match="has no channel beta; it has stable"):
        chosen(offer("1.0.0"), channels=["beta"])


def test_a_bundle_with_dependencies_is_unsupported():
    needy = BUNDLE | {"properties": [*BUNDLE["properties"], {"type": "olm.gvk.required", "value": {}}]}
    package = parse_catalog({"c.json": json_stream([PACKAGE, CHANNEL, needy])})["widget"]
    with pytest.raises(Failure, match=r"olm\.gvk\.required") as failed:
        chosen(Offer("main", 0, package))
    assert (failed.value.reason, failed.value.terminal) == ("UnsupportedBundle", True)
