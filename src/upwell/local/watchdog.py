"""A process that clears up after its parent, however that ends.

It runs as a script, with the standard library alone. It leads the process group that the programs join, so there is
no list of pids to keep current, and the pipe on its standard input closes even when the parent gets SIGKILL.
"""

import os
import select
import shutil
import signal
import sys
import time


def watch(parent: int, folder: str) -> None:
    """Wait for `parent` to end, then kill this process group and remove `folder`."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # A fork of the parent keeps the pipe open, so the parent itself is checked too.
    while os.getppid() == parent and not select.select([sys.stdin], [], [], 1)[0]:
        pass
    group = os.getpgrp()
    if os.fork():
        os.wait()
        return
    os.setsid()  # Only a process outside the group is still there afterwards.
    os.killpg(group, signal.SIGKILL)
    for _ in range(10):  # A dying program may yet add a file.
        time.sleep(0.1)
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):  # noqa: PTH110 (pathlib is slow to import)
            return


if __name__ == "__main__":
    watch(int(sys.argv[1]), sys.argv[2])
