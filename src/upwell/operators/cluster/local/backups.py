"""Snapshots of etcd, taken before each upgrade, and going back to one."""

import asyncio
import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from upwell import Failure
from upwell.local import Process, last_error_line, program
from upwell.operators.cluster.local.plane import Plane
from upwell.operators.cluster.local.state import Backup, Settings

KEPT = 3

_TIMEOUT = 300
_RESTORED, _REPLACED = "etcd.restored", "etcd.replaced"


async def back_up(plane: Plane, settings: Settings) -> None:
    """Save what the API server has stored under `settings`. It takes the place of any earlier one of that version."""
    state, keys, now = plane.state, plane.folder.path, datetime.now(UTC).replace(microsecond=0)
    name = f"{settings.version}-{now:%Y%m%d-%H%M%S}"
    backup = Backup(name=name, time=now, settings=settings, replacement=state.replacement)
    file = _file(plane, backup.name)
    file.parent.mkdir(exist_ok=True)
    access = [f"--cacert={keys}/etcd-ca.crt", f"--cert={keys}/etcd-client.crt", f"--key={keys}/etcd-client.key"]
    endpoint = f"--endpoints=https://127.0.0.1:{state.etcd_port}"
    await _run(plane, "BackupFailed", [await _etcdctl(), "snapshot", "save", file, endpoint, *access])
    state.backups = [*(each for each in state.backups if each.settings.version != settings.version), backup][-KEPT:]
    plane.save()
    for unlisted in set(file.parent.iterdir()) - {_file(plane, each.name) for each in state.backups}:
        unlisted.unlink()


async def restore(plane: Plane, name: str) -> None:
    """Put a backup in the place of etcd's data. Nothing is touched unless it can be read."""
    restored, etcdctl = plane.folder.path / _RESTORED, await _etcdctl()
    await _remove(restored)
    tool = etcdutl if (etcdutl := etcdctl.with_name("etcdutl")).exists() else etcdctl  # etcd 3.6 has moved it there.
    member = plane.components.etcd(Path())
    same = ("--name=", "--initial-cluster=", "--initial-advertise-peer-urls=")
    flags = [f"--data-dir={restored}", *(flag for flag in member if flag.startswith(same))]
    await _run(plane, "RestoreFailed", [tool, "snapshot", "restore", _file(plane, name), *flags])
    plane.state.restoring = name
    plane.save()
    await finish_restore(plane)


async def finish_restore(plane: Plane) -> None:
    """Carry out a restore that has been decided on. It may have been cut short at any line."""
    state, data = plane.state, plane.components.etcd_data
    await plane.stop_programs()
    if (restored := data.with_name(_RESTORED)).exists():
        if data.exists():
            await _remove(data.with_name(_REPLACED))
            data.rename(data.with_name(_REPLACED))
        restored.rename(data)
    backup = next(each for each in state.backups if each.name == state.restoring)
    state.settings, cordoned = backup.settings, backup.replacement
    state.replacement = cordoned if cordoned and cordoned.node in state.nodes else None
    state.restored, state.restoring = state.restoring, None
    # No program may be newer than the API server, so the workers start anew too.
    state.trial = state.refusal = state.controllers_version = None
    state.groups = []
    for name, node in state.nodes.items():
        state.nodes[name] = replace(node, version=state.settings.version)
    plane.save()


def _file(plane: Plane, name: str) -> Path:
    return plane.folder.path / "backups" / f"{name}.db"


async def _etcdctl() -> Path:
    beside = (await program("etcd")).with_name("etcdctl")
    return beside if beside.exists() else await program("etcdctl", packages=["etcd"])


async def _remove(folder: Path) -> None:
    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


async def _run(plane: Plane, reason: str, command: Sequence[str | Path]) -> None:
    log = plane.folder.path / "etcdctl.log"
    process = Process.start(command, log=log)
    try:
        async with asyncio.timeout(_TIMEOUT):
            exit_code = await process.wait()
    except TimeoutError:
        raise Failure(reason, f"etcd's snapshot took more than {_TIMEOUT}s; see {log}") from None
    finally:
        await process.stop(grace=0)
    if exit_code:
        raise Failure(reason, f"etcd's snapshot failed: {last_error_line(log)}")
