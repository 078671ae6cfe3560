"""Getting a project's files in place, and reading its Pulumi.yaml."""

import asyncio
import json
import re
import shutil
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from upwell import SetupError, load_documents
from upwell.operators.stack import git
from upwell.operators.stack.agent import archives
from upwell.operators.stack.agent.agent_pb2 import FetchRequest, ProjectInfo
from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError

_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml", "Pulumi.json")


class _RuntimeOptions(msgspec.Struct):
    virtualenv: str = ""
    toolchain: str = ""


class _Backend(msgspec.Struct):
    url: str = ""


class _Runtime(msgspec.Struct):
    name: str
    options: _RuntimeOptions | None = None


class _ProjectFile(msgspec.Struct, rename="camel"):
    name: str
    runtime: str | _Runtime
    main: str | None = None
    backend: _Backend | None = None
    stack_config_dir: str | None = None
    config: object = None
    """Once the name of `stackConfigDir`, as which Pulumi still reads a string."""


@dataclass(frozen=True, slots=True)
class Project:
    """A Pulumi project on disk."""

    folder: Path
    info: ProjectInfo
    virtualenv: Path | None
    """Where its Pulumi.yaml wants one."""
    root: Path
    settings_folder: str
    suffix: str
    toolchain: str
    program_folder: Path
    """The folder of its `main`."""

    def settings_of(self, stack: str) -> Path:
        """Return the path of a stack's `Pulumi.STACK.yaml`, or raise `PulumiError` if it leads outside the source."""
        name = f"Pulumi.{stack.rpartition('/')[2]}{self.suffix}"
        return _inside(self.root, self.folder, str(Path(self.settings_folder, name)))


async def fetch(request: FetchRequest, pulumi: Pulumi) -> Project:
    """Replace the workspace's source with the one asked for, or raise `PulumiError`."""
    root = pulumi.home / "source"
    try:
        if root.exists():
            shutil.rmtree(root)
        root.mkdir()
        if request.HasField("git"):
            source = request.git
            remote = git.Remote(source.url, source.username, source.password, source.ssh_key, source.known_hosts)
            await git.check_out(remote, source.ref, root, shallow=source.shallow, env=pulumi.environment)
        elif request.HasField("archive"):
            await asyncio.to_thread(archives.unpack, request.archive.url, request.archive.digest, root)
        elif request.HasField("folder"):
            await asyncio.to_thread(_copy, Path(request.folder), root)
        _write(root, request.program.files)
        return _read(root, request)
    except (git.GitError, archives.ArchiveError, OSError) as error:
        raise PulumiError.of("SourceUnavailable", pulumi.redact(str(error))) from None


def _copy(folder: Path, root: Path) -> None:
    """Copy, since the settings are written to and an image's folder may be read-only."""
    if not folder.is_absolute() or root.is_relative_to(folder.resolve()):
        message = f"local.dir is {str(folder)!r}; give the absolute path of the project's own folder"
        raise PulumiError.of("ProjectInvalid", message)
    shutil.copytree(folder, root, symlinks=True, dirs_exist_ok=True)
    for path in (root, *root.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | stat.S_IWUSR)


def _write(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = _inside(root, root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def _read(root: Path, request: FetchRequest) -> Project:
    within = request.git.dir or request.archive.dir
    folder = _inside(root, root, within)
    path = next((folder / name for name in _PROJECT_FILES if (folder / name).is_file()), None)
    if path is None:
        if not request.HasField("project"):
            where = repr(within or request.folder) if within or request.folder else "the source's root"
            field = {"archive": "fluxSource.dir", "folder": "local.dir"}.get(request.WhichOneof("source") or "")
            message = f"there is no Pulumi.yaml in {where}; set {field or 'repoDir'} to the project's folder"
            raise PulumiError.of("ProjectInvalid", message)
        path = folder / _PROJECT_FILES[0]
        given = request.project
        fields = {"name": given.name, "runtime": given.runtime, "backend": given.backend and {"url": given.backend}}
        path.write_text("".join(f"{name}: {json.dumps(value)}\n" for name, value in fields.items() if value))
    try:
        documents = load_documents(path.read_bytes(), source=path.name)
        declared = msgspec.convert(documents[0] if documents else {}, _ProjectFile)
    except SetupError as error:
        raise PulumiError.of("ProjectInvalid", str(error)) from None
    except msgspec.ValidationError as error:
        raise PulumiError.of("ProjectInvalid", f"{path.name}: {error}") from None
    runtime = _Runtime(declared.runtime) if isinstance(declared.runtime, str) else declared.runtime
    if not all(re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII) for name in (declared.name, runtime.name)):
        problem = "name and runtime take 1 to 100 letters, digits, '-', '_' and '.'"
        raise PulumiError.of("ProjectInvalid", f"{path.name}: {problem}")
    options, main = runtime.options or _RuntimeOptions(), folder / (declared.main or "")
    return Project(
        folder=folder,
        info=ProjectInfo(name=declared.name, runtime=runtime.name, backend=(declared.backend or _Backend()).url),
        virtualenv=_inside(root, folder, options.virtualenv) if options.virtualenv else None,
        root=root,
        settings_folder=declared.stack_config_dir or (declared.config if isinstance(declared.config, str) else ""),
        suffix=path.suffix,
        toolchain=options.toolchain,
        program_folder=main if main.is_dir() else main.parent,
    )


def _inside(root: Path, start: Path, relative: str) -> Path:
    """Return the path that `relative` leads to, following links, if that is in `root`."""
    if "\0" not in relative and (path := (start / relative).resolve()).is_relative_to(root):
        return path
    message = f"the path {relative!r} leads outside the source; use a relative path within it"
    raise PulumiError.of("ProjectInvalid", message)
