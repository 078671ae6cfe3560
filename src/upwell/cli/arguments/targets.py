"""Finding operators by what the command line calls them: a file, a module, or the name of a built-in one."""

import importlib
import importlib.util
import os
import pkgutil
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import upwell.operators
from upwell._extras import missing_extra, naming_missing_extras
from upwell.errors import SetupError
from upwell.runtime.operator import Operator

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


@dataclass(frozen=True, slots=True)
class Target:
    """What one argument names."""

    operators: tuple[Operator, ...]
    source: Path | None
    """The folder that holds its code."""


def built_in_names() -> list[str]:
    """Return the names of the operators that ship with upwell, without importing them."""
    return [module.name for module in pkgutil.iter_modules(upwell.operators.__path__) if module.ispkg]


def operators_of(targets: Iterable[Target]) -> list[Operator]:
    """Return the operators of `targets` in order, each once."""
    return list(dict.fromkeys(operator for target in targets for operator in target.operators))


def load_target(text: str) -> Target:
    """Import what `text` names. Raises SetupError for any mistake in it, with the file and the line."""
    where, colon, attribute = text.rpartition(":")
    if not colon or not attribute.isidentifier():
        where, attribute = text, ""
    if where in built_in_names():
        module, attribute = _import_built_in(where), attribute or "operator"
    else:
        module = _import_users(where)
    operators = (_named_operator(module, where, attribute),) if attribute else tuple(_operators_in(module).values())
    if not operators:
        raise SetupError(f'{where} holds no Operator; add `operator = Operator("name")` at its top level')
    top = sys.modules[module.__name__.partition(".")[0]]
    file = getattr(top, "__file__", None) or getattr(module, "__file__", None)
    return Target(operators, Path(file).parent if file else None)


def _operators_in(module: ModuleType) -> dict[str, Operator]:
    return {name: value for name, value in vars(module).items() if isinstance(value, Operator)}


def _named_operator(module: ModuleType, where: str, attribute: str) -> Operator:
    operator = getattr(module, attribute, None)
    if not isinstance(operator, Operator):
        names = ", ".join(_operators_in(module))
        fix = f"use one of {names}" if names else f'add `{attribute} = Operator("name")` at its top level'
        raise SetupError(f"{where} has no Operator called {attribute}; {fix}")
    return operator


def _import_built_in(name: str) -> ModuleType:
    with naming_missing_extras(name):
        module = importlib.import_module(f"upwell.operators.{name}")
        module.operator  # noqa: B018 (a package may load it lazily)
    return module


def _import_users(where: str) -> ModuleType:
    path = Path(where).expanduser()
    is_module = not where.endswith(".py") and all(part.isidentifier() for part in where.split("."))
    if not is_module and not os.path.isfile(path):  # noqa: PTH113 (Path raises on a name that is too long)
        raise _not_found(where)
    try:
        if is_module:
            _make_importable(Path.cwd())
            return importlib.import_module(where)
        return _import_file(path.resolve())
    except (Exception, SystemExit) as error:
        if is_module and isinstance(error, ModuleNotFoundError) and f"{where}.".startswith(f"{error.name}."):
            raise _not_found(where) from None
        raise SetupError(f"{_location(error) or where}: {_problem(error)}") from error


def _not_found(where: str) -> SetupError:
    choices = ["a Python file", "module:attribute", *built_in_names()]
    return SetupError(f"there is no file or module {where!r}; name {', '.join(choices[:-1])} or {choices[-1]}")


def _make_importable(folder: Path) -> None:
    # Behind the standard library, which a file called operator.py or secrets.py would otherwise replace for us all.
    if str(folder) not in sys.path:
        libraries = (index for index, entry in enumerate(sys.path) if Path(entry).name in _LIBRARY_FOLDERS)
        sys.path.insert(next(libraries, len(sys.path)), str(folder))
    importlib.invalidate_caches()


def _import_file(path: Path) -> ModuleType:
    """Import a file under the name by which its neighbours would, so that there is one copy of its classes."""
    _make_importable(path.parent)
    root, names = path.parent, [] if path.name == "__init__.py" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    _make_importable(root)
    if path.suffix == ".py" and names and _is_found_in(root, names[0]) and "." not in path.stem:
        return importlib.import_module(".".join(names))

    name = f"upwell_target_{abs(hash(path)):x}"  # Its own name is taken, or is not one that `import` accepts.
    if name not in sys.modules:
        loader = SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None  # None only without a loader.
        sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _is_found_in(folder: Path, name: str) -> bool:
    spec = importlib.util.find_spec(name) if name.isidentifier() and name != "__main__" else None
    origin = Path(spec.origin).resolve() if spec and spec.origin else None
    return origin in (folder / f"{name}.py", folder / name / "__init__.py")


def _location(error: BaseException) -> str | None:
    """Return the last place in the user's own code on the way to `error`."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    for file, line in reversed(places):
        if _is_users(Path(file)):
            shown = Path(file).relative_to(Path.cwd()) if Path(file).is_relative_to(Path.cwd()) else file
            return f"{shown}:{line}" if line else str(shown)
    return None


def _is_users(file: Path) -> bool:
    others = (Path(upwell.__path__[0]), Path(sysconfig.get_path("stdlib")))
    return file.is_absolute() and not any(map(file.is_relative_to, others)) and not {*file.parts} & {*_LIBRARY_FOLDERS}


def _problem(error: BaseException) -> str:
    match error:
        case SetupError():
            return str(error)
        case SyntaxError():
            return f"{type(error).__name__}: {error.msg}"
        case ModuleNotFoundError():
            return missing_extra(error) or f"{error}; install it beside upwell, or correct the import"
        case SystemExit():
            return 'it exits when imported; move that under `if __name__ == "__main__":`'
        case _:
            return f"{type(error).__name__}: {error}"
