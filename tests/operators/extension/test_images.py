"""Catalogs and bundles from a real registry, and catalogs that go bad."""

import threading

import pytest

from tests.operators.extension import content
from tests.operators.extension.content import bundle, manifest, tar
from tests.operators.extension.rig import root_reasons, says
from upwell import Failure
from upwell.content import ImageReference
from upwell.operators.extension import ExtensionOptions
from upwell.operators.extension.catalog import parse
from upwell.operators.extension.catalog.parse import FOLDER_LABEL
from upwell.operators.extension.fetch import Fetcher, Format, digest_of_files

ALL_FILES = Format(wanted=lambda _: True, parse=dict)


async def test_each_digest_is_pulled_only_once(registry, front):
    await registry.push("image:v1", tar({"a": b"1"}))
    fetcher, options = Fetcher(ALL_FILES, size=1), ExtensionOptions(plain_http=[front.host])
    image = ImageReference.parse(f"{front.host}/image:v1")
    digest, files = await fetcher.image(image, options)
    front.paths.clear()
    assert await fetcher.image(image.pinned(digest), options) == await fetcher.image(image, options) == (digest, files)
    assert front.paths == ["/v2/image/manifests/v1"]


async def test_without_a_content_root_no_folder_is_read():
    with pytest.raises(Failure, match="without --content-root"):
        await Fetcher(ALL_FILES, size=1).folder(".", ExtensionOptions())


def test_the_digest_of_a_folder_tells_paths_from_bytes():
    assert len({digest_of_files(files) for files in ({"a": b"bc"}, {"ab": b"c"}, {"a": b"b", "c": b""})}) == 3


async def push_package(registry):
    """Push the bundle 1.0.0, and return the files of a catalog that has it."""
    await registry.push("widget:1.0.0", tar(bundle("1.0.0")))
    return content.catalog("1.0.0", image=f"{registry.host}/widget:{{}}")


async def test_a_broken_catalog_image_is_the_cause_on_the_extension_and_leaves_no_stale_status(rig, registry):
    cluster, files = rig.cluster, await push_package(registry)
    unlabelled = await registry.push("catalog:v1", tar(files, "configs/"))
    await rig.start(plain_http=[registry.host])
    catalog = await rig.catalog(image={"ref": f"{registry.host}/catalog:v1", "pollIntervalMinutes": 1})
    extension = await rig.install()
    now = await rig.until_says(catalog, Serving="False/Unavailable", Progressing="True/Retrying")
    assert (now.status.failure.reason, now.status.failure.step) == ("InvalidCatalog", "unpack")
    now = await cluster.until(extension, reason="CatalogNotServing")
    assert (root_reasons(now), now.status.failure.causes[0].object) == (["InvalidCatalog"], catalog.ref)
    assert FOLDER_LABEL in now.status.condition("Progressing").message

    pinned = await registry.push_catalog("catalog:v1", files)
    await rig.until_installed(extension, "1.0.0")
    assert (await cluster.get(catalog)).status.resolved_source.image.ref == pinned

    by_digest = await rig.catalog("pinned", image={"ref": unlabelled})
    await rig.until_says(by_digest, Progressing="False/Blocked", Stalled="True/InvalidCatalog")
    await cluster.patch(by_digest, {"spec": {"availabilityMode": "Unavailable"}})
    await rig.until_says(by_digest, Serving="False/UserSpecifiedUnavailable", Ready="True/Reconciled")
    await rig.until_installed(extension, "1.0.0")

    await registry.stop()
    await rig.start(plain_http=[registry.host])
    now = await cluster.until(catalog, reason="SourceUnavailable")
    assert (says(now, "Serving"), now.status.resolved_source.image.ref) == ("True/Available", pinned)
    await rig.want(extension, version="9")
    now = await cluster.until(extension, reason="VersionNotFound")  # The last good content has outlived the process.
    assert now.status.failure.message.endswith("it has 1.0.0")
    await rig.want(extension, version=None)

    await registry.start()
    await registry.push_catalog("catalog:v1", files)  # But not the bundle, which is installed and so not missed.
    for now in (await cluster.until(catalog, ready=True), await rig.until_installed(extension, "1.0.0")):
        assert not [each for each in now.status.conditions if registry.host in each.message]


async def test_bad_content_is_named_and_the_last_good_content_keeps_serving(rig, registry, front):
    cluster, files = rig.cluster, await push_package(registry)
    await registry.push_catalog("catalog:v1", files)
    await rig.start(plain_http=[registry.host, front.host], max_content_mib=1)
    catalog = await rig.catalog(image={"ref": f"{front.host}/catalog:v1"})
    good = (await cluster.until(catalog, ready=True)).status

    for layer, reason, words in [
        (tar({"configs/../../evil.yaml": b""}), "SourceUnavailable", "'configs/../../evil.yaml' in the layer sha256:"),
        (tar({"bin/huge": bytes(2 * 2**20)}), "SourceUnavailable", "'bin/huge' in the layer sha256:"),
        (tar({"configs/more.yaml": b"schema: [oops"}), "InvalidCatalog", "more.yaml, line"),
        (tar({"configs/tampered.yaml": b""}), "SourceUnavailable", "does not match its digest"),
    ]:
        front.corrupts = "digest" in words
        await registry.push_catalog("catalog:v1", files, layer)
        await rig.poke(catalog)
        now = await cluster.until(catalog, lambda now, words=words: words in now.status.failure.message, reason=reason)
        assert (says(now, "Serving"), says(now, "Progressing")) == ("True/Available", "True/Retrying")
        assert (now.status.resolved_source, now.status.last_unpacked) == (good.resolved_source, good.last_unpacked)
    await rig.until_installed(await rig.install(), "1.0.0")


async def test_a_catalog_image_cannot_reach_into_the_content_root(rig, registry):
    rig.publish({"1.0.0": bundle()})
    await rig.start(plain_http=[registry.host])
    await rig.catalog(image={"ref": await registry.push_catalog("catalog:v1", content.catalog("1.0.0"))})
    now = await rig.cluster.until(await rig.install(), reason="InvalidReference")
    assert (says(now, "Progressing"), now.status.failure.step) == ("False/Blocked", "unpack")


async def test_other_objects_go_on_while_a_catalog_of_ten_thousand_bundles_loads(rig, monkeypatch):
    load, loading, others_done = parse.load_documents, threading.Event(), threading.Event()

    def held_up(data, **options):
        loading.set()
        assert others_done.wait(120)
        return load(data, **options)

    versions = [f"1.{number}.0" for number in range(10_000)]
    documents = content.catalog_documents(*versions)
    content.write(rig.root, {"catalog/catalog.json": content.json_stream(documents)})
    content.write(rig.root / "bundles" / versions[-1], bundle())
    monkeypatch.setattr(parse, "load_documents", held_up)
    await rig.start()
    try:
        catalog = await rig.catalog()
        await rig.cluster.eventually(loading.is_set)
        other = await rig.write_revision("other", {"only": [manifest("v1", "ConfigMap", "other", rig.namespace)]})
        await rig.cluster.until(other, ready=True)
        extension = await rig.install()
    finally:
        others_done.set()
    await rig.until_says(catalog, Serving="True/Available")
    await rig.until_installed(extension, versions[-1])


@pytest.mark.soak
async def test_a_poll_finds_a_new_version_and_the_extension_follows(rig):
    rig.publish({"1.0.0": bundle("1.0.0")})
    await rig.start()
    await rig.catalog(source={"type": "Directory", "directory": {"path": "catalog", "pollIntervalMinutes": 1}})
    extension = await rig.until_installed(await rig.install(), "1.0.0")
    rig.publish({"1.0.0": bundle("1.0.0"), "1.1.0": bundle("1.1.0")})
    await rig.cluster.until(extension, lambda now: now.status.install.bundle.version == "1.1.0", timeout=120)
