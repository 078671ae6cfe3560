"""A Program is checked, and given a revision."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from upwell import Context, Stalled
from upwell.operators._shared import digest_of, now
from upwell.operators.stack.kinds.program import Artifact, Program

_MAX_NAME_BYTES = 255


async def reconcile_program(program: Program, ctx: Context) -> None:
    """Record the revision of a Program whose files can be laid out on disk."""
    files = program.spec.files
    if problem := next(problems_in(files), None):
        raise Stalled("SpecInvalid", f"spec.files: {problem}")
    revision = digest_of(program.spec)
    if program.status.artifact is None or program.status.artifact.digest != revision:
        size = sum(len(text.encode()) for text in files.values())
        program.status.artifact = Artifact(revision=revision, digest=revision, size=size, last_update_time=now())


def problems_in(files: Mapping[str, str]) -> Iterator[str]:
    """Yield what is wrong with these paths."""
    for path in files:
        parts = path.split("/")
        if "\0" in path or {"", ".", ".."} & set(parts):
            yield f"{path!r} is not a plain relative path; write it like 'lib/net.py', with no '..'"
        elif any(len(part.encode()) > _MAX_NAME_BYTES for part in parts):
            yield f"{path!r} has a name of more than {_MAX_NAME_BYTES} bytes; shorten it"
        elif folder := next((str(parent) for parent in PurePosixPath(path).parents if str(parent) in files), None):
            yield f"{folder!r} is a file, and also the folder of {path!r}; rename one"
    if "__main__.py" not in files:
        yield "there is no __main__.py; add it, since that is where Pulumi starts"
