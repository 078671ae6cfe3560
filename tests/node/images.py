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
    config["history"].append({"created_by": "COPY"})
    manifest = {"Config": "added.json", "RepoTags": [name], "Layers": [*manifest["Layers"], "added.tar"]}
    entries = {"added.json": json.dumps(config).encode(), "manifest.json": json.dumps([manifest]).encode()}
    with tarfile.open(archive, "a") as tar:  # Of two entries with one name, the later counts.
        for entry, content in (entries | {"added.tar": layer.getvalue()}).items():
            header = tarfile.TarInfo(entry)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
