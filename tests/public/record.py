"""Record upwell's public surface in tests/public/recorded: `python -m tests.public.record`."""

import tomllib
from pathlib import Path

import click

from scripts import inventory
from tests.public import crds, flags, names
from upwell.model import kind_info

FOLDER = Path(__file__).with_name("recorded")
COMMAND = "python -m tests.public.record"

_JUDGES = {"names": names.breaks, "crds": crds.breaks}


def current():
    """Return the surface of the code as it is, as text by file name."""
    operators = inventory.operators()
    kinds = [crds.Contract, *(kind for operator in operators.values() for kind in operator.kinds)]
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    commands = {script: {} for script in project["scripts"]}
    for ctx in inventory.commands():
        commands |= flags.settings_of(ctx.command_path, ctx.command.params)
    for name, operator in operators.items():
        commands |= flags.settings_of(f"upwell run {name}", inventory.own_flags(operator))
    return {
        "commands.yaml": flags.to_text(commands),
        "fixtures.yaml": flags.to_text({fixture.name: {"scope": fixture.scope} for fixture in inventory.fixtures()}),
        **{f"names/{package}.txt": stub for package, stub in names.stubs(inventory.packages()).items()},
        **{f"crds/{kind_info(kind).crd_name}.yaml": crds.to_text(kind) for kind in kinds},
    }


def recorded():
    """Return the surface as it was last recorded."""
    files = (path for path in sorted(FOLDER.rglob("*")) if path.suffix in (".txt", ".yaml"))
    return {path.relative_to(FOLDER).as_posix(): path.read_text(encoding="utf-8") for path in files}


def breaks(before, after):
    """Return a line for each change from one surface to another that can break a user."""
    lines = [f"{file}: all of it was removed" for file in before if file not in after]
    for file in before:
        if file in after and before[file] != after[file]:
            judge = _JUDGES.get(file.partition("/")[0], flags.breaks)
            lines += [f"{file}: {line}" for line in judge(before[file], after[file])]
    return lines


@click.command(help=__doc__)
@click.option("--accept-breaks", is_flag=True, help="Record changes that break users, too.")
def main(accept_breaks):
    before, after = recorded(), current()
    if (broken := breaks(before, after)) and not accept_breaks:
        raise click.ClickException("\n".join(["these break users; undo them, or add --accept-breaks:", *broken]))
    for file in sorted(before.keys() | after.keys()):
        if file not in after:
            (FOLDER / file).unlink()
            click.echo(f"removed {file}")
        elif before.get(file) != after[file]:
            (FOLDER / file).parent.mkdir(parents=True, exist_ok=True)
            (FOLDER / file).write_text(after[file], encoding="utf-8")
            click.echo(f"recorded {file}")


if __name__ == "__main__":
    main()
