"""Folders and layers."""

import io
import tarfile


def write(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def tar(files, prefix=""):
    """A layer. A value that is a (type, target) pair makes a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(prefix + path)
            if isinstance(data, tuple):
                (member.type, member.linkname), data = data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
