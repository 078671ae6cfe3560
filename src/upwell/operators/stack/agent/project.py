"""Getting a project's files and its Python packages in place."""

import json
import re
import shutil
import site
import sysconfig
import venv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from upwell import SetupError, load_documents
from upwell.operators.stack import git, processes
from upwell.operators.stack.agent.agent_pb2 import FetchRequest, ProjectInfo
from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError

_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml", "Pulumi.json")
_INSTALL_SECONDS = 1800


class _RuntimeOptions(msgspec.Struct):
    virtualenv: str = ""


class _Runtime(msgspec.Struct):
    name: str
    options: _RuntimeOptions | None = None


class _ProjectFile(msgspec.Struct, rename="camel"):
    name: str
    runtime: str | _Runtime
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
            remote = git.Remote(source.url, source.username, source.password)
            await git.check_out(remote, source.ref, root, shallow=source.shallow, env=pulumi.environment)
        _write(root, request.program.files)
        return _read(root, request)
    except (git.GitError, OSError) as error:
        raise PulumiError.of("SourceUnavailable", pulumi.redact(str(error))) from None


async def install(project: Project, pulumi: Pulumi) -> None:
    """If the project needs a virtual environment, build it and make the CLI use it. Raises `PulumiError`."""
    requirements = project.folder / "requirements.txt"
    if project.info.runtime != "python" or not (requirements.exists() or project.virtualenv):
        return
    try:
        python = _create_virtualenv(project.virtualenv or pulumi.home / "venv")
        if requirements.exists():
            pip = [str(python), "-m", "pip", "install", "--no-input", "--quiet"]
            argv = [*pip, "--requirement", requirements.name]
            ended = await processes.run(argv, cwd=project.folder, env=pulumi.environment, timeout=_INSTALL_SECONDS)
            if ended.code:
                line = pulumi.classifier.error_line(ended.stderr)
                raise PulumiError.of("InstallationFailed", line or f"pip exited with code {ended.code}")
    except (processes.CannotRun, OSError) as error:
        raise PulumiError.of("InstallationFailed", pulumi.redact(str(error))) from None
    pulumi.python = python


def _create_virtualenv(folder: Path) -> Path:
    """Return the Python of a new environment. Behind its own packages it sees the agent's: the SDK, and pip."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    inherited = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    (packages / "agent.pth").write_text("".join(f"import site; site.addsitedir({path!a})\n" for path in inherited))
    return folder / "bin" / "python"


def _write(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = _inside(root, root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def _read(root: Path, request: FetchRequest) -> Project:
    folder = _inside(root, root, request.git.dir)
    path = next((folder / name for name in _PROJECT_FILES if (folder / name).is_file()), None)
    if path is None:
        if not request.HasField("project"):
            where = repr(request.git.dir) if request.git.dir else "the repository's root"
            message = f"there is no Pulumi.yaml in {where}; set repoDir to the project's folder"
            raise PulumiError.of("ProjectInvalid", message)
        path = folder / _PROJECT_FILES[0]
        path.write_text(f"name: {json.dumps(request.project.name)}\nruntime: {json.dumps(request.project.runtime)}\n")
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
    wanted = runtime.options.virtualenv if runtime.options else ""
    info = ProjectInfo(name=declared.name, runtime=runtime.name)
    settings = declared.stack_config_dir or (declared.config if isinstance(declared.config, str) else "")
    return Project(folder, info, _inside(root, folder, wanted) if wanted else None, root, settings, path.suffix)


def _inside(root: Path, start: Path, relative: str) -> Path:
    """Return the path that `relative` leads to, following links, if that is in `root`."""
    if "\0" not in relative and (path := (start / relative).resolve()).is_relative_to(root):
        return path
    message = f"the path {relative!r} leads outside the source; use a relative path within it"
    raise PulumiError.of("ProjectInvalid", message)
