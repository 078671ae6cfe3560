"""Run `upwell demo --real-node` on a terminal, and save what it prints as the README's picture."""

import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

WIDTH = 120


def run_demo() -> str:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, WIDTH))
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm-256color"}
    output = b""
    with subprocess.Popen([sys.executable, "-m", "upwell", "demo", "--real-node"], stdout=theirs, env=env) as demo:
        os.close(theirs)
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 4096):
                output += chunk
    if demo.returncode:
        sys.exit("the demo failed")
    return output.decode().replace("\r\n", "\n")


def main() -> None:
    lines = Text.from_ansi(run_demo()).split("\n")
    first, last = (next(n for n, line in enumerate(lines) if line.plain.startswith(start)) for start in ("$", "Next"))
    console = Console(record=True, width=WIDTH, force_terminal=True)
    for line in lines[first : last - 1]:
        console.print(line, no_wrap=line.plain.startswith(("NAME", "books")), overflow="ellipsis")
    svg = console.export_svg(title="upwell demo --real-node")
    Path("docs/images/demo.svg").write_text(re.sub(r"@font-face \{.*?\}", "", svg, flags=re.S))  # No remote fonts.


if __name__ == "__main__":
    main()
