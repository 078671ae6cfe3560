"""A cluster's folder, and the file in it from which an operator takes over at any instant."""

import fcntl
import os
import shutil
from datetime import datetime
from pathlib import Path

import msgspec
import platformdirs

from upwell import Failure, Model
from upwell.local import ProcessRecord
from upwell.operators.cluster.kinds import Taint

FORMAT = 1
REAL_NODES_FORMAT = 2
"""The same fields. An upwell that knows no real nodes must not start such a cluster outside its sealed network."""


class Settings(Model):
    """All that makes one API server differ from the next."""

    version: str
    flags: dict[str, str] = {}


class Refusal(Model):
    """Settings with which the API server exited before it served."""

    settings: Settings
    message: str
    retry_at: float | None = None
    """The Unix time of the next try. None if the settings are to blame."""


class Group(Model):
    """A worker group."""

    name: str
    nodes: list[str]
    version: str
    labels: dict[str, str] = {}
    taints: list[Taint] = []
    images: list[str] = []


class RealNode(Model):
    """What a node's process is started with."""

    number: int
    version: str
    images: list[str]


class Replacement(Model):
    """The one node that is being drained, or is starting again after that."""

    node: str
    was_cordoned: bool


class Backup(Model):
    name: str
    time: datetime
    settings: Settings
    replacement: Replacement | None = None
    """The one under way at the time, whose cordon is in the backup."""


class State(Model):
    format: int = FORMAT
    port: int
    etcd_port: int
    etcd_peer_port: int
    processes: dict[str, ProcessRecord] = {}
    settings: Settings | None = None
    """The last with which the API server served. A dead one is started again with these."""
    trial: Settings | None = None
    """Those of the recorded API server, for as long as it may yet turn out never to serve."""
    refusal: Refusal | None = None
    controllers_version: str | None = None
    groups: list[Group] = []
    nodes: dict[str, RealNode] = {}
    replacement: Replacement | None = None
    backups: list[Backup] = []
    restoring: str | None = None
    """The backup that lies ready to take the place of etcd's data."""
    restored: str | None = None


class _Format(msgspec.Struct):
    format: int


def state_root() -> Path:
    """Return the folder that holds one folder for each cluster."""
    chosen = os.environ.get("UPWELL_STATE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_state_path("upwell")


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path / "state.json"
        self._lock: int | None = None

    @property
    def has_state(self) -> bool:
        return self._file.exists()

    @property
    def has_data(self) -> bool:
        """Whether etcd has a log here. Without one it would start afresh, and empty."""
        return any((self.path / "etcd" / "member" / "wal").glob("*.wal"))

    def load(self) -> State:
        """Return the state, or raise a failure that says why it cannot be trusted."""
        data = self._file.read_bytes()
        try:
            found = msgspec.json.decode(data, type=_Format).format
            if found not in (FORMAT, REAL_NODES_FORMAT):
                message = f"{self._file} has format {found}, which this upwell does not know; run the one that wrote it"
                raise Failure("StateFormatUnknown", message)
            return msgspec.json.decode(data, type=State)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Failure("StateDamaged", f"{self._file} is damaged ({error}); restore it from a backup") from None

    def save(self, state: State) -> None:
        """Replace the state, whole or not at all."""
        draft = self._file.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(state)) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._file)

    def lock(self) -> None:
        """Keep other operators out until `unlock`, or until this process dies. Each would lose the other's records."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.unlock()
            raise Failure("StateLocked", f"another operator manages {self.path}; stop one of the two") from None

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def remove(self) -> None:
        if self.path.exists():
            shutil.rmtree(self.path)
