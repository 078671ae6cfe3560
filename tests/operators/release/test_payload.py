"""Reading a payload: exactly, or with the file and the line that are wrong."""

import codecs
import os
from dataclasses import replace
from typing import get_args

import pytest

from tests.operators.release.payloads import DEFAULT, INCLUDE, cluster_operator, config_map, files, write
from upwell import Failure
from upwell.operators.release.kinds import Baseline, Capabilities
from upwell.operators.release.payloads import source
from upwell.operators.release.payloads.capabilities import requested
from upwell.operators.release.payloads.load import METADATA, load_payload
from upwell.operators.release.payloads.source import read_folder

TEMPLATE = f"""\
apiVersion: v1
kind: ConfigMap
metadata:
  name: site
  annotations:
    {INCLUDE}: "true"
data:
  title: Café
  text: |
    {{{{ .ReleaseImage }}}} for {{{{.ClusterProfile}}}}
    {{{{ "{{{{ $labels.name | \\"quoted\\" }}}}" }}}}
"""
PLAIN = TEMPLATE[: TEMPLATE.index("\ndata:") + 1]


def load(extra, selection=DEFAULT):
    extra = {path: data.encode() if isinstance(data, str) else data for path, data in extra.items()}
    return load_payload("image", files("1.0.0", {}) | extra, selection)


def problems(extra):
    with pytest.raises(Failure) as refusal:
        load(extra)
    assert refusal.value.reason == "UpdatePayloadIntegrity"
    return [cause.message for cause in refusal.value.causes]


@pytest.mark.parametrize(
    "saved",
    [
        TEMPLATE.encode(),
        TEMPLATE.replace("\n", "\r\n").encode(),
        TEMPLATE.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + TEMPLATE.encode(),
        *(TEMPLATE.encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
    ],
    ids=range(8),
)
def test_a_template_is_rendered_once_and_reads_the_same_however_it_was_saved(saved):
    (manifest,) = load({"manifests/a.yaml": saved}).manifests
    text = 'image for self-managed-high-availability\n{{ $labels.name | "quoted" }}\n'
    assert manifest.body["data"] == {"title": "Café", "text": text}


def test_manifests_are_ordered_by_file_name_over_both_folders_and_only_one_is_rendered():
    def named(name):
        return PLAIN.replace("site", name)

    payload = load(
        {
            "release-manifests/c.YML": named("c") + "data: {a: '{{ .Left }}'}",
            "manifests/b.yaml": f"---\n# nothing\n---\n{named('b2')}---\n{named('b1')}---\n",
            "release-manifests/a.yaml": named("a"),
            "release-manifests/image-references": "not a manifest",
        }
    )
    assert [manifest.ref.name for manifest in payload.manifests] == ["a", "b2", "b1", "c"]
    assert payload.manifests[-1].body["data"] == {"a": "{{ .Left }}"}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (TEMPLATE.encode("cp1252"), 8, "save the file as UTF-8"),
        (PLAIN + "data: {{ .Other }}", 7, "cannot render {{ .Other }}"),
        (PLAIN + "data: {{ if .A }}", 7, "cannot render"),
        (PLAIN + 'data: {{ "\\ud800" }}', 7, "cannot render"),
        (PLAIN + "data: {{", 7, "cannot render"),
        (PLAIN + '{{ "a: 1\\nb: 2\\nc: 3" }}\nkind: Again', 8, "twice"),
        (PLAIN + "a: {{\n.ReleaseImage\n}}\nkind: Again", 10, "twice"),
        (PLAIN.replace('"true"', "true"), 6, "put its value in quotes"),
        (PLAIN + "---\n---\n\napiVersion: v1\nkind: Secret", 10, "`metadata`"),
        (PLAIN.replace("site", "7"), 4, "metadata.name"),
        (PLAIN.replace("ConfigMap", "../secrets"), 2, "$.kind"),
        ("\n- a list", 2, "not a manifest"),
        (f"{PLAIN}---\n{PLAIN}", 11, 'configmap "site" is already in a.yaml'),
        (PLAIN + '    release.openshift.io/delete: "false"', 7, 'can only be "true"'),
        (PLAIN + '    release.openshift.io/major-version: "four"', 7, "must list major versions"),
        (PLAIN + '    release.openshift.io/create-only: "yes"', 7, 'must be "true" or "false"'),
        (PLAIN + "    release.openshift.io/feature-set: A\n    release.openshift.io/feature-gate: B", 8, "together"),
        (
            PLAIN.replace("v1\nkind: ConfigMap", "config.openshift.io/v1\nkind: ClusterOperator")
            + "status:\n  versions:\n  - name: operator\n    version: 1.10",
            10,
            "Expected `str`",
        ),
    ],
    ids=range(18),
)
def test_a_broken_file_is_named_with_its_line(text, line, words):
    (problem,) = problems({"manifests/a.yaml": text})
    assert problem.startswith(f"manifests/a.yaml, line {line}: ")
    assert words in problem


@pytest.mark.parametrize(
    "metadata", ["", "[]", '{"version": "1.0.0"}', '{"kind": "cincinnati-metadata-v0", "version": "v1.0"}', "{"]
)
def test_bad_metadata_is_one_cause_beside_the_bad_files(metadata):
    found = problems({METADATA: metadata, "manifests/a.yaml": "a: [", "manifests/b.yaml": PLAIN})
    assert [problem.partition(",")[0] for problem in found] == [METADATA, "manifests/a.yaml"]


def test_a_payload_needs_metadata():
    with pytest.raises(Failure, match="release-metadata is missing"):
        load_payload("image", {"manifests/a.yaml": PLAIN.encode()}, DEFAULT)


@pytest.mark.parametrize(
    ("annotations", "settings", "included"),
    [
        ({}, {}, True),
        ({INCLUDE: "false"}, {}, False),
        ({}, {"profile": "other"}, False),
        ({"exclude.release.openshift.io/hosted": "true"}, {}, True),
        ({"exclude.release.openshift.io/hosted": "true"}, {"exclude_identifier": "hosted"}, False),
        ({"release.openshift.io/feature-set": "TechPreviewNoUpgrade"}, {}, False),
        ({"release.openshift.io/feature-set": "Default, CustomNoUpgrade"}, {"feature_set": "CustomNoUpgrade"}, True),
        ({"release.openshift.io/feature-gate": "A,-B"}, {}, False),
        ({"release.openshift.io/feature-gate": "A,-B"}, {"feature_gates": frozenset("A")}, True),
        ({"release.openshift.io/feature-gate": "A,-B"}, {"feature_gates": frozenset("AB")}, False),
        ({"capability.openshift.io/name": "A+B"}, {"capabilities": frozenset("A")}, False),
        ({"capability.openshift.io/name": "A+B"}, {"capabilities": frozenset("ABC")}, True),
        ({"capability.openshift.io/name": "A+B"}, {"capabilities": None}, True),
        ({"release.openshift.io/major-version": "4, 5"}, {"major_version": 5}, True),
        ({"release.openshift.io/major-version": "4,-6"}, {"major_version": 5}, False),
        ({"release.openshift.io/major-version": "-4"}, {"major_version": 5}, True),
        ({"release.openshift.io/major-version": "-5"}, {"major_version": 5}, False),
    ],
)
def test_a_manifest_is_included_only_if_every_annotation_allows_it(annotations, settings, included):
    assert replace(DEFAULT, **settings).includes({INCLUDE: "true"} | annotations) == included


def test_variants_of_one_object_are_no_duplicates_and_only_the_included_one_counts_in_the_hash():
    def variant(feature_set, value):
        return config_map("a", annotations={"release.openshift.io/feature-set": feature_set}, value=value)

    def digest(default, preview):
        variants = {"10_a_1": variant("Default", default), "10_a_2": variant("TechPreviewNoUpgrade", preview)}
        return load(files("1.0.0", variants)).digest

    assert digest("1", "1") == digest("1", "2") != digest("2", "1")


def test_the_major_version_that_selects_is_the_payload_s_own():
    variants = {f"10_a_{n}": config_map("a", annotations={"release.openshift.io/major-version": n}, v=n) for n in "45"}
    assert [each.body["data"] for each in load(files("4.0.0", variants)).manifests] == [{"v": "4"}]


def test_in_a_verbatim_file_the_last_of_two_equal_keys_wins():
    (manifest,) = load({"release-manifests/a.yaml": PLAIN + "data: {a: first, a: last}"}).manifests
    assert manifest.body["data"] == {"a": "last"}


def test_each_baseline_holds_those_before_it():
    sets = [requested(Capabilities(baseline_capability_set=name), known=["Own"]) for name in get_args(Baseline)]
    assert [len(each) for each in sets] == [0, 4, 8, 9, 12, 14, 16, 16, 17, 1]
    assert requested(Capabilities(additional_enabled_capabilities=["A"]), known=["Own"]) == {"A"}


def test_a_cluster_operator_of_openshift_loads_though_a_related_object_has_no_name():
    theirs = cluster_operator("dns", "1", relatedObjects=[{"group": "", "resource": "nodes"}]) | {
        "apiVersion": "config.openshift.io/v1"
    }
    (manifest,) = load(files("1.0.0", {"10_a_1": theirs})).manifests
    assert (manifest.ref.group, manifest.expected.versions[0].version) == ("release.upwell.dev", "1")


@pytest.fixture
def releases(tmp_path):
    for folder in ("releases/good", "outside", "releases-too"):
        write(tmp_path / folder, files("1.0.0", {"10_a_1": config_map("a")}))
    return tmp_path / "releases"


def refusal(releases, image):
    with pytest.raises(Failure) as raised:
        read_folder(releases, image)
    return raised.value.reason


def test_a_path_that_leaves_the_release_folder_is_refused_however_it_does(releases):
    outside = releases.parent / "outside"
    (releases / "linked").symlink_to(outside)
    (releases / "half").mkdir()
    (releases / "half/release-manifests").symlink_to(outside / "release-manifests")
    (releases / "good/release-manifests/b.yaml").symlink_to(outside / "release-manifests/release-metadata")
    images = [
        "../outside",
        "../releases-too",
        "../absent",
        str(outside),
        "good/../../outside",
        "linked",
        "half",
        "good",
    ]
    assert {refusal(releases, image) for image in images} == {"PathNotAllowed"}


def test_links_within_the_release_folder_are_followed_and_subfolders_are_not(releases):
    folder = releases / "good/release-manifests"
    (releases / "latest").symlink_to("good")
    (folder / "b.yaml").symlink_to("0000_10_a_1.yaml")
    write(folder / "old.yaml", {"c.yaml": b""})
    assert {path.partition("/")[2] for path in read_folder(releases, "latest")} == {
        "0000_10_a_1.yaml",
        "b.yaml",
        "release-metadata",
    }


def test_what_is_not_a_file_or_is_too_much_is_refused(releases, monkeypatch):
    assert (refusal(releases, "absent"), refusal(releases, ".")) == ("NotFound", "NotFound")
    for limit in ("MAX_BYTES", "MAX_FILES"):
        with monkeypatch.context() as patched:
            patched.setattr(source, limit, 1)
            assert refusal(releases, "good") == "PayloadTooLarge"
    os.mkfifo(releases / "good/release-manifests/pipe.yaml")
    assert refusal(releases, "good") == "Unreadable"


def test_an_annotation_with_no_value_is_empty():
    (manifest,) = load(files("1.0.0", {"50_a_1": config_map("a", annotations={"node-selector": None})})).manifests
    assert manifest.annotations["node-selector"] == ""
