"""What is refused, and how."""

from upwell.errors import SetupError

MAX_BYTES = 512 * 2**20
MAX_DEPTH = 200  # Real CRDs reach about 50, and code that recurses over this much stays within Python's stack.
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which no Kubernetes object is"


class DocumentError(SetupError):
    """A file that cannot be read as it stands. `line` counts from 1."""

    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(source, line, problem)
        self.source = source
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}: {self.problem}"


class LimitError(DocumentError):
    """A document that is too deep or expands too far: nothing more is read from its file."""


def check_size(size: int, source: str, limit: int = MAX_BYTES) -> None:
    """Refuse a file of more than `limit` bytes."""
    if size > limit:
        raise SetupError(f"{source} is larger than the limit of {limit // 2**20} MiB: split it into smaller files")
