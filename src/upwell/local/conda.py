"""Installing conda-forge packages into the user's cache folder."""

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from upwell._extras import naming_missing_extras
from upwell.local.cache import DownloadFailed, ProgramNotFound, installed, say
from upwell.status.redaction import Redactor
from upwell.status.text import clip


async def install(packages: Sequence[str], version: str | None) -> Path:
    """Return a prefix that holds `packages`, the first of them at `version`; install them unless that is done."""
    name = "+".join(packages) + (f"@{version}" if version else "")
    return await installed(name, functools.partial(_download, packages, version))


async def _download(packages: Sequence[str], version: str | None, prefix: Path, downloads: Path) -> None:
    with naming_missing_extras():  # Imported late: it is large, and most runs download nothing.
        import rattler
        from rattler.exceptions import SolverError

    channel = os.environ.get("UPWELL_CONDA_CHANNEL") or "conda-forge"
    wanted = f"{packages[0]} {version}" if version else packages[0]
    specs = [f"{wanted}.*" if version else wanted, *packages[1:]]
    try:
        client = rattler.Client([rattler.networking.RetryMiddleware()])
        records = await rattler.solve(
            [channel],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        say(f"Downloading {wanted} ({megabytes:.0f} MB) from {_one_line(channel)} into {prefix.parent}")
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", client=client, show_progress=sys.stderr.isatty()
        )
    except SolverError as error:
        raise ProgramNotFound(
            f"{_one_line(channel)} cannot supply {wanted} for this platform ({_one_line(error)}): "
            "ask for another version, or put the program on PATH"
        ) from None
    except Exception as error:  # Rattler's errors share no base class.
        raise DownloadFailed(
            f"could not download {wanted} from {_one_line(channel)} ({_one_line(error)}): check the network, "
            "HTTPS_PROXY and SSL_CERT_FILE and try again, set UPWELL_CONDA_CHANNEL to a mirror, "
            "or put the program on PATH"
        ) from None


def _one_line(value: object) -> str:
    return clip(Redactor().text(" ".join(str(value).split())), max_bytes=400).rstrip(".")
