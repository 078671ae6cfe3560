"""The unprivileged ids that a seal's own ids stand for."""

import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from upwell.errors import CannotSeal

COUNT = 65536
"""Ids in a seal: what useradd gives a user, and enough for `nobody`."""

_FIRST_FOR_ROOT = 0x7000_0000  # Above the ranges that useradd and systemd hand out.


@dataclass(frozen=True)
class IdMap:
    """What ids 0 and up are outside. The user's own id is not among them, so their files are out of reach too."""

    first_uid: int
    first_gid: int

    @classmethod
    def for_this_user(cls) -> Self:
        """Return the user's subordinate ids. Raises `CannotSeal` if they have none, or cannot use them."""
        if os.geteuid() == 0:
            return cls(_FIRST_FOR_ROOT, _FIRST_FOR_ROOT)
        if not (shutil.which("newuidmap") and shutil.which("newgidmap")):
            raise CannotSeal("newuidmap is not installed; install the package uidmap (shadow-utils on Fedora)")
        return cls(first_subordinate_id(Path("/etc/subuid")), first_subordinate_id(Path("/etc/subgid")))

    def write(self, pid: int) -> None:
        """Map the ids of the user namespace that `pid` has just made."""
        for kind, first in (("uid", self.first_uid), ("gid", self.first_gid)):
            line = ["0", str(first), str(COUNT)]
            try:
                if os.geteuid() == 0:
                    Path(f"/proc/{pid}/{kind}_map").write_text(" ".join(line))
                else:
                    subprocess.run([f"new{kind}map", str(pid), *line], check=True, capture_output=True, text=True)
            except OSError as error:
                raise CannotSeal(f"cannot map {COUNT} ids from {first} ({error.strerror})") from None
            except subprocess.CalledProcessError as error:
                raise CannotSeal(" ".join(error.stderr.split())) from None


def first_subordinate_id(file: Path) -> int:
    """Return the start of this user's first range in a subuid(5) file that is large enough."""
    uid = os.geteuid()
    names = [str(uid), *(user.pw_name for user in pwd.getpwall() if user.pw_uid == uid)]
    for line in file.read_text(errors="replace").splitlines() if file.exists() else ():
        match line.strip().split(":"):
            case [name, first, count] if name in names and first.isdecimal() and count.isdecimal():
                if int(count) >= COUNT:
                    return int(first)
    raise CannotSeal(
        f"{file} gives {names[-1]} no range of {COUNT} ids; add one with usermod --add-subuids and --add-subgids"
    )
