"""Reading catalogs, and choosing from them."""

import pytest
import yaml
from semver import Version

from tests.operators.extension.content import catalog, catalog_documents, json_stream
from upwell import Failure
from upwell.operators.extension.catalog.index import Offer
from upwell.operators.extension.catalog.parse import CATALOG, parse_catalog
from upwell.operators.extension.catalog.requirements import Api, Provided, constraint_of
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
        assert index.packages["widget"].notice == DOCUMENTS[-1]["entries"][0]["message"]


def test_documents_may_be_in_any_file_and_order_among_unknown_ones():
    files = {f"deep/{9 - number}.json": json_stream([each | {"extra": 1}]) for number, each in enumerate(DOCUMENTS)}
    files |= {"other.yaml": b"schema: example.com/icon", "empty.yml": b"# nothing\n"}
    assert parse_catalog(files) == parse_catalog({"c.json": json_stream(DOCUMENTS)})


PACKAGE, CHANNEL, BUNDLE = catalog_documents("1.0.0")
OTHER = {"other/c.json": json_stream([PACKAGE | {"name": "other"}])}


def needing(*properties):
    return BUNDLE | {"properties": [*BUNDLE["properties"], *properties]}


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
        (
            [PACKAGE, needing({"type": "olm.package.required", "value": {"packageName": "a", "versionRange": "?"}})],
            "'?'",
        ),
        ([[PACKAGE]], "document 1: it has no schema"),
    ],
)
def test_a_broken_package_is_named_and_left_out_and_alone_it_is_no_catalog(documents, words):
    with pytest.raises(Failure) as failed:
        parse_catalog({"team/c.json": json_stream(documents)})
    assert (failed.value.reason, failed.value.terminal) == ("InvalidCatalog", False)
    assert "team/c.json, " in failed.value.message
    assert words in failed.value.message
    index = parse_catalog({"team/c.json": json_stream(documents)} | OTHER)
    assert (list(index.packages), words in index.problems[0]) == (["other"], True)


def test_an_edge_or_a_notice_that_cannot_be_read_costs_only_itself():
    documents = catalog_documents("1.0.0", "1.1.0")
    documents[1]["entries"][1]["skipRange"] = "old"
    index = parse_catalog({"c.json": json_stream([*documents, notices({"schema": "olm.channel", "name": "b"}), {}])})
    assert chosen(Offer("main", 0, index.packages["widget"]), installed="1.0.0") == "main 1.1.0"
    for words, problem in zip(["has no schema", "'old' is not", "olm.channel 'b'"], index.problems, strict=True):
        assert words in problem


def test_a_damaged_file_costs_the_packages_of_its_folder_and_at_the_top_the_catalog():
    files = {"a/c.json": json_stream([PACKAGE]), "a/more.yaml": b"a: [b", "lost/c.yaml": b"a: [b"} | OTHER
    index = parse_catalog(files)
    assert (list(index.packages), sorted(index.unreadable)) == (["other"], ["lost", "widget"])
    with pytest.raises(Failure, match=r"top\.yaml, line"):
        parse_catalog(OTHER | {"top.yaml": b"a: [b"})


def test_the_compact_documents_give_the_same_packages():
    need = {"type": "olm.gvk.required", "value": {"group": "a.io", "version": "v1", "kind": "A"}}
    channel = CHANNEL | {"entries": [{"name": BUNDLE["name"], "skipRange": "<1.0.0", "skips": ["x"]}]}
    index = parse_catalog({"c.json": json_stream([PACKAGE, channel, needing(need), DOCUMENTS[-1]])})
    assert parse_catalog({"c.json": index.documents}) == index


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_indexignore_works_as_gitignore_in_each_folder(encoding):
    files = {name: json_stream([PACKAGE | {"name": name}]) for name in ("a/c.json", "a/ci.json", "b/ci.json")}
    files |= {"objects/x.yaml": b"a: [b", "a/.indexignore": b"!ci.json\n"}
    files[".indexignore"] = "**/*\r\n# a comment\r\n!*.json\r\nci.json\r\n".encode(encoding)
    assert all(map(CATALOG.wanted, files))
    index = parse_catalog(files)
    assert (list(index.packages), index.problems) == (["a/c.json", "a/ci.json"], [])


def test_an_emptied_folder_is_no_catalog():
    with pytest.raises(Failure, match=r"holds an olm\.package"):
        parse_catalog({})


def offer(*versions, name="main", priority=0, deprecated=()):
    references = [{"schema": "olm.bundle", "name": f"widget.v{version}"} for version in deprecated]
    return Offer(
        name,
        priority,
        parse_catalog(catalog(*versions) | {"d.json": json_stream([notices(*references)])}).packages["widget"],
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


def test_rebuilds_are_ordered_by_their_release_and_taken_along_an_edge():
    builds = ["3.14.1", "3.14.1+0.9.p", "3.14.1+0.1718225063.p"]
    main = offer(*builds)
    assert chosen(main) == chosen(main, version="3.14.1") == f"main {builds[2]}"
    assert [chosen(main, installed=each) for each in builds] == [f"main {each}" for each in (*builds[1:], builds[2])]
    assert chosen(offer(*builds[::-1]), installed=builds[0]) == "main 3.14.1"


def test_a_release_of_its_own_orders_bundles_of_one_version():
    documents = catalog_documents("10", "9")
    for bundle, release in zip(documents[2:], ("10", "9"), strict=True):
        bundle["properties"][0]["value"] |= {"version": "1.0.0", "release": release}
    package = parse_catalog({"c.json": json_stream(documents)}).packages["widget"]
    assert resolve(CatalogFilter(package_name="widget"), [Offer("main", 0, package)], None).bundle.name == "widget.v10"


HAS, LACKS = ({"gvk": {"group": "a.io", "version": version, "kind": "A"}} for version in ("v1", "v2"))


@pytest.mark.parametrize(
    ("value", "unmet"),
    [
        (HAS, None),
        (LACKS, "it needs the kind a.io/v2/A; install its CRD, or the extension that has it"),
        ({"package": {"packageName": "db", "versionRange": ">=1.0.0 !1.1.0"}}, None),
        (
            {"package": {"packageName": "db", "versionRange": ">=2.0.0"}},
            "it needs the package db >=2.0.0; 1.2.0 is installed",
        ),
        ({"any": {"constraints": [LACKS, HAS]}}, None),
        ({"all": {"constraints": [HAS, {"not": {"constraints": [LACKS]}}]}}, None),
        ({"failureMessage": "drop A", "not": {"constraints": [HAS]}}, "it needs none of (the kind a.io/v1/A); drop A"),
    ],
)
def test_a_constraint_is_met_by_what_the_cluster_has(value, unmet):
    provided = Provided({Api(**HAS["gvk"])}, {"db": [Version(1, 2)]})
    need = constraint_of("olm.constraint", value)
    assert need.is_supported
    assert (None if provided.meets(need) else provided.describe_unmet(need)) == unmet


def test_a_constraint_in_cel_is_not_supported_at_any_depth():
    assert not constraint_of("olm.constraint", {"any": {"constraints": [HAS, {"cel": {"rule": "true"}}]}}).is_supported
