"""Images for the real node, made without a builder."""

import hashlib
import io
import json
import subprocess
import tarfile

from upwell.local.real import shell_image
from upwell.local.real.tools import Tools


async def busybox_image(cluster, name, applets=None):
    """Return the archive of an image like `upwell.test/shell`, under another name."""
    busybox = (await Tools.find(cluster.plane.version)).programs["busybox"]
    applets = applets or subprocess.check_output([busybox, "--list"], text=True).split()  # noqa: ASYNC221
    return shell_image.archive(busybox.read_bytes(), applets, {name: ["sh"]})


def of_several_platforms(archive, name):
    """Return an image as Docker saves it from containerd's store: its index lists a platform that was never pulled."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, content, **fields):
        data = content if isinstance(content, bytes) else json.dumps({"schemaVersion": 2, **content}).encode()
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data), **fields}

    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        config, layer = (tar.extractfile(entry).read() for entry in ("0.json", "layer.tar"))
    manifest = {"config": blob("config.v1+json", config), "layers": [blob("layer.v1.tar", layer)]}
    ours = blob("manifest.v1+json", manifest, platform={"os": "linux", "architecture": shell_image.ARCHITECTURE})
    absent = ours | {"digest": f"sha256:{'0' * 64}", "platform": {"os": "linux", "architecture": "s390x"}}
    index = blob("index.v1+json", {"manifests": [absent, ours]}, annotations={"io.containerd.image.name": name})
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [index]}).encode()
    return shell_image._tar(files)


def add_layer(archive, name, files):
    """Do to an archive what `FROM` and `COPY` would. `files` maps paths in the image to paths here."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as tar:
        for inside, outside in files.items():
            tar.add(outside, inside)
    with tarfile.open(archive) as tar:
        (manifest,) = json.load(tar.extractfile("manifest.json"))
        config = json.load(tar.extractfile(manifest["Config"]))
    config["rootfs"]["diff_ids"].append(f"sha256:{hashlib.sha256(layer.getbuffer()).hexdigest()}")
    config.pop("history", None)  # Optional, and it would have to match the layers.
    added = f"added-{len(manifest['Layers'])}.tar"
    manifest = {"Config": "added.json", "RepoTags": [name], "Layers": [*manifest["Layers"], added]}
    entries = {"added.json": json.dumps(config).encode(), "manifest.json": json.dumps([manifest]).encode()}
    with tarfile.open(archive, "a") as tar:  # Of two entries with one name, the later counts.
        for entry, content in (entries | {added: layer.getvalue()}).items():
            header = tarfile.TarInfo(entry)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
