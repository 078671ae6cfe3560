"""What a process is before it becomes its program, whose pid and start time it already has.

It runs as a script, with the standard library alone.
"""

import os
import signal
import sys
import time


def launch(tether: str, command: list[str]) -> None:
    """Run `command` once a byte arrives on standard input. If the starter dies first, that pipe closes."""
    if not os.read(0, 1):
        return
    program = os.getpid()
    if tether and os.fork() == 0:
        _guard(program, tether)
        return
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited.
    os.execv(command[0], command)


def _guard(program: int, tether: str) -> None:
    # For as long as the program is our parent, its pid is not anyone else's.
    while os.getppid() == program:
        if not os.path.exists(tether):  # noqa: PTH110 (pathlib is slow to import)
            os.kill(program, signal.SIGKILL)
        time.sleep(0.1)


if __name__ == "__main__":
    launch(sys.argv[1], sys.argv[2:])
