"""Installing a project's packages.

`pulumi install` does it for every runtime and toolchain but pip. With pip it would upgrade pip itself, write into the
image's own Python unless the project names a virtualenv, and pass over pyproject.toml. So pip is run from here.
"""

import tomllib
from pathlib import Path

import msgspec

from upwell import DocumentError, decode_text
from upwell.operators.stack import processes
from upwell.operators.stack.agent.project import Project
from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError

_INSTALL_SECONDS = 1800
_LOCK_FILES = ("poetry.lock", "uv.lock")
_DESCRIBE = """
import importlib.util, json, site, sys, sysconfig
print(json.dumps({
    "has": [name for name in ("pip", "pulumi") if importlib.util.find_spec(name)],
    "sees": site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else []),
    "installs_to": sysconfig.get_path("purelib"),
}))
"""


class _Python(msgspec.Struct):
    has: list[str]
    sees: list[str]
    installs_to: str


class _Metadata(msgspec.Struct):
    dependencies: list[str] = []
    dynamic: list[str] = []


class _PyProject(msgspec.Struct):
    project: _Metadata | None = None


async def install(project: Project, pulumi: Pulumi) -> None:
    """Install what the project needs, and make the CLI use it. Raises `PulumiError`."""
    pulumi.python = pulumi.base_python
    with_pip = project.info.runtime == "python" and project.toolchain in ("", "pip")
    # With no toolchain named, a newer Pulumi chooses by the lock file, and an older one takes pip.
    by_lock = with_pip and not project.toolchain and _has_lock_file(project)
    try:
        if with_pip:
            await _install_with_pip(project, pulumi, isolate=by_lock)
        if by_lock or not with_pip:
            await _run(pulumi.argv("install", "--no-plugins"), project.folder, pulumi)
    except (processes.CannotRun, OSError) as error:
        raise PulumiError.of("InstallationFailed", pulumi.redact(str(error))) from None


async def _install_with_pip(project: Project, pulumi: Pulumi, *, isolate: bool) -> None:
    folder, wanted = _requirements(project)
    base = await _describe(pulumi.base_python, pulumi)
    if not wanted and "pulumi" not in base.has:
        wanted = ["pulumi"]
    if not (wanted or project.virtualenv or isolate):
        return
    virtualenv = project.virtualenv or pulumi.home / "venv"
    flags = ["--without-pip"] if "pip" in base.has else []
    await _run([str(pulumi.base_python), "-m", "venv", *flags, str(virtualenv)], pulumi.home, pulumi)
    python = virtualenv / "bin" / "python"
    # Behind its own packages it sees those that are there already, such as the SDK and pip.
    inherited = "".join(f"import site; site.addsitedir({path!a})\n" for path in base.sees)
    Path((await _describe(python, pulumi)).installs_to, "agent.pth").write_text(inherited)  # noqa: ASYNC240
    if wanted:
        await _run([str(python), "-m", "pip", "install", "--no-input", "--progress-bar=off", *wanted], folder, pulumi)
    pulumi.python = python


def _requirements(project: Project) -> tuple[Path, list[str]]:
    """Return the folder to run pip in, and its arguments."""
    folders = (project.program_folder, project.folder)
    for folder in folders:
        if (folder / "requirements.txt").exists():
            return folder, ["--requirement", "requirements.txt"]
    for folder in folders:
        if (path := folder / "pyproject.toml").exists():
            try:
                text = decode_text(path.read_bytes(), source=path.name)
                declared = msgspec.convert(tomllib.loads(text), _PyProject).project or _Metadata()
            except (ValueError, DocumentError, msgspec.ValidationError) as error:
                raise PulumiError.of("ProjectInvalid", f"pyproject.toml cannot be read: {error}") from None
            wanted = ["."] if "dependencies" in declared.dynamic else declared.dependencies
            return folder, ["--", *wanted] if wanted else []
    return project.folder, []


def _has_lock_file(project: Project) -> bool:
    folders = (project.program_folder, *project.program_folder.parents)
    return any((each / name).exists() for each in folders if each.is_relative_to(project.root) for name in _LOCK_FILES)


async def _describe(python: Path, pulumi: Pulumi) -> _Python:
    printed = await _run([str(python), "-c", _DESCRIBE], Path("/"), pulumi, show=False)
    return msgspec.json.decode(printed.splitlines()[-1], type=_Python)


async def _run(argv: list[str], folder: Path, pulumi: Pulumi, *, show: bool = True) -> str:
    ended = await processes.run(
        argv, cwd=folder, env=pulumi.environment, timeout=_INSTALL_SECONDS, on_line=pulumi.show if show else None
    )
    if ended.code:
        line = pulumi.classifier.error_line(ended.stderr or ended.stdout)
        raise PulumiError.of("InstallationFailed", line or f"{Path(argv[0]).name} exited with code {ended.code}")
    return ended.stdout
