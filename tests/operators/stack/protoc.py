"""Compiles the agent's .proto. Run as a module, it replaces the generated files in the source tree."""

import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE_ROOT = Path(__file__).parents[3] / "src"
PROTO = Path("upwell/operators/stack/agent/agent.proto")
HEADER = "# ruff: noqa\n# fmt: off\n# mypy: ignore-errors\n"


def protoc(*options: str) -> None:
    command = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=.", *options, str(PROTO)]
    subprocess.run(command, cwd=SOURCE_ROOT, check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        protoc(f"--python_out={folder}", f"--pyi_out={folder}")
        for generated in (Path(folder) / PROTO.parent).iterdir():
            (SOURCE_ROOT / PROTO.parent / generated.name).write_text(HEADER + generated.read_text())


if __name__ == "__main__":
    main()
