"""The processes of one cluster: keeping them running, and replacing the API server with a way back.

Each process is in the state file before its program runs, and what became of a new API server is read from that
record and from its log. So the operator can die between any two lines, and the next one carries on.
"""

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from upwell.local import (
    Components,
    Process,
    ProcessRecord,
    SealedNetwork,
    is_port_free,
    program,
    reserve_port,
    wait_until_listening,
)
from upwell.operators.cluster.local.daemon import Daemon
from upwell.operators.cluster.local.probe import Probe
from upwell.operators.cluster.local.state import FORMAT, REAL_NODES_FORMAT, Refusal, Settings, State, StateFolder

ETCD = "etcd"
API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
SCHEDULER = "kube-scheduler"
CONTROLLERS = (CONTROLLER_MANAGER, SCHEDULER)
NETWORK = "network"
STOP_ORDER = (*CONTROLLERS, API_SERVER, ETCD, NETWORK)
"""After the nodes."""

_GRACE = 15
_NODE = "node-"
_START_SECONDS = 60
_TRUSTED_AFTER = 10
_RETRY_REFUSED_AFTER = 30
_SERVING = b"Serving securely on"


class Plane:
    """Only the attempts at its Cluster, which never overlap, start or stop anything. `watch` just looks."""

    def __init__(self, folder: StateFolder, state: State, *, tether: Path | None) -> None:
        self.folder = folder
        self.state = state
        self.components = _components(folder, state)
        self.client = self.components.client()
        self.probe = Probe(self.client)
        self.network = SealedNetwork(self.components) if state.format == REAL_NODES_FORMAT else None
        self._tether = tether
        names = [name for name in (*STOP_ORDER, *state.processes) if name != NETWORK or self.network]
        self.daemons = {name: Daemon(state.processes.get(name), tether=tether) for name in names}

    @classmethod
    def create(cls, folder: StateFolder, port: int | None, *, real_nodes: bool, tether: Path | None) -> Self:
        """Choose the ports and make the keys. Nothing runs yet."""
        with ExitStack() as reserved:
            free = [reserved.enter_context(reserve_port()) for _ in range(4)]
        free = [number for number in free if number != port]
        state = State(port=port or free[0], etcd_port=free[1], etcd_peer_port=free[2])
        state.format = REAL_NODES_FORMAT if real_nodes else FORMAT
        _components(folder, state).prepare()
        folder.save(state)
        return cls(folder, state, tether=tether)

    def save(self) -> None:
        self.folder.save(self.state)

    async def revive(self) -> None:
        """Catch up with what has happened, and start whatever has died, with its last good settings."""
        if not await self._revive_network():
            return
        if self.daemons[API_SERVER].running and (self.probe.healthy or not self.probe.checked):
            await self._check()
        self._settle_trial()
        settings = self.state.settings
        if (settings or self.state.trial) and self.daemons[ETCD].should_start():
            self._start(ETCD, self.components.etcd(await program(ETCD)))
        if settings and not self.state.trial and self.daemons[API_SERVER].should_start() and self.has_port():
            self._start(API_SERVER, self._server_command(await program(API_SERVER, settings.version), settings))
        if self.probe.healthy:
            await self._revive_controllers()

    def has_port(self) -> bool:
        """Whether the API server's port is free, or is held by our own."""
        return self.daemons[NETWORK if self.network else API_SERVER].running or is_port_free(self.state.port)

    def node_daemon(self, name: str) -> Daemon:
        return self.daemons.setdefault(_NODE + name, Daemon(None, tether=self._tether))

    def start_node(self, name: str, command: Sequence[str]) -> None:
        self._start(_NODE + name, command)

    def forget_node(self, name: str) -> None:
        """Drop a node that has been stopped. The caller saves that."""
        del self.daemons[_NODE + name], self.state.nodes[name]
        self.state.processes.pop(_NODE + name, None)
        self._log(_NODE + name).unlink(missing_ok=True)

    async def stop_programs(self) -> None:
        """End all but the network."""
        for name in _in_stop_order(self.daemons.keys() - {NETWORK}):
            await self.daemons[name].stop(grace=3)
        self.probe = Probe(self.client)

    async def try_settings(self, settings: Settings, path: Path) -> None:
        """Replace the API server with the one at `path`. `revive` finds out later what became of it."""
        await self._revive_network()
        await self._start_etcd()
        server = self.daemons[API_SERVER]
        await server.stop(grace=_GRACE if self.probe.healthy else 2)
        if self.state.trial and self._has_served():
            self.state.settings = self.state.trial
        self._start(API_SERVER, self._server_command(path, settings), trial=settings)

    async def run_controllers(self, version: str | None) -> None:
        """Have the controller manager and the scheduler run at `version`, or not at all."""
        if version != self.state.controllers_version:
            await asyncio.gather(*(self.daemons[name].stop(grace=_GRACE) for name in CONTROLLERS))
            self.state.controllers_version = version
            self.save()
        await self._revive_controllers()

    async def watch(self, wake: Callable[[], None]) -> None:
        """Call `wake` whenever a process ends or is due to start, or the API server's health changes."""
        seen = self._outlook()
        while True:
            await asyncio.sleep(1 if self.probe.healthy else 0.2)
            if self.probe.due and self.daemons[API_SERVER].running:
                await self._check()
            for name in (ETCD, *CONTROLLERS):
                self.daemons[name].trust_after(_TRUSTED_AFTER)
            if seen != (seen := self._outlook()):
                wake()

    def _outlook(self) -> object:
        return self.probe.healthy, [(each.should_start(), each.running, each.fault) for each in self.daemons.values()]

    async def _check(self) -> None:
        probe = self.probe
        await probe.check()
        if probe is self.probe and probe.trouble is None:
            for name in (ETCD, API_SERVER):
                if self.daemons[name].running:
                    self.daemons[name].has_worked()

    def _settle_trial(self) -> None:
        trial, server = self.state.trial, self.daemons[API_SERVER]
        if trial is None:
            return
        exited = server.exit()
        if exited is None and not (self.probe.healthy and self.probe.version == trial.version):
            return
        if exited is None or self._has_served():
            self.state.settings = trial  # It may have written what the old one cannot read: there is no way back.
        else:
            server.has_worked()  # This start says nothing about the settings to which we now return.
            if exited.exit_code is not None:  # Else it ended while no operator ran, and is simply tried again.
                blameless = exited.exit_code <= 0 or "address already in use" in exited.last_error
                retry = blameless or not self.daemons[ETCD].running or self.daemons[ETCD].fault
                retry_at = time.time() + _RETRY_REFUSED_AFTER if retry else None
                self.state.refusal = Refusal(settings=trial, message=str(exited), retry_at=retry_at)
        self.state.trial = None
        self.save()

    def _has_served(self) -> bool:
        # The port would not tell: a stranger may hold it, and nobody may have been there to try it.
        try:
            with self._log(API_SERVER).open("rb") as log:
                return any(_SERVING in line for line in log)
        except FileNotFoundError:
            return False

    async def _revive_network(self) -> bool:
        """Return whether programs can be started."""
        if self.network is None:
            return True
        keeper = self.daemons[NETWORK]
        if keeper.should_start():
            await self.stop_programs()  # They are in the network that was lost.
            if not self.has_port():
                return False
            self._start(NETWORK, self.network.command())
        assert keeper.process is not None
        keeper.process.check()
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self.network.wait_until_up(keeper.process)
        except TimeoutError:
            raise TimeoutError(f"the network was not up within {_START_SECONDS}s; see {self._log(NETWORK)}") from None
        keeper.has_worked()
        return True

    async def _start_etcd(self) -> None:
        etcd = self.daemons[ETCD]
        if etcd.should_start():
            self._start(ETCD, self.components.etcd(await program(ETCD)))
        assert etcd.process is not None
        try:
            async with asyncio.timeout(_START_SECONDS):
                await wait_until_listening(etcd.process, self.state.etcd_port)
        except TimeoutError:
            raise TimeoutError(f"etcd did not listen within {_START_SECONDS}s; see {self._log(ETCD)}") from None

    async def _revive_controllers(self) -> None:
        commands = {CONTROLLER_MANAGER: self.components.controller_manager, SCHEDULER: self.components.scheduler}
        for name, command in commands.items():
            if self.state.controllers_version and self.daemons[name].should_start():
                self._start(name, command(await program(name, self.state.controllers_version)))

    def _server_command(self, path: Path, settings: Settings) -> list[str]:
        ours = self.network.api_server_flags() if self.network else {}
        # The one flag that both may give is a list, of admission plugins.
        both = {name: f"{ours[name]},{value}" for name, value in settings.flags.items() if name in ours}
        return self.components.api_server(path, ours | settings.flags | both)

    def _start(self, name: str, command: Sequence[str], *, trial: Settings | None = None) -> None:
        def keep(record: ProcessRecord) -> None:
            processes, tried = self.state.processes | {name: record}, trial if name == API_SERVER else self.state.trial
            self.folder.save(replace(self.state, processes=processes, trial=tried))
            self.state.processes, self.state.trial = processes, tried  # Only now: if that failed, nothing will run.

        if name in (ETCD, API_SERVER):
            self.probe = Probe(self.client)
        if name == API_SERVER:
            self.save()  # What was learnt from the last one's log, which is about to be replaced.
        is_keeper = name == NETWORK or name.startswith(_NODE)
        if self.network and not is_keeper:
            command = self.network.inside(command)
        self.daemons[name].start(command, log=self._log(name), keep=keep, env=os.environ if is_keeper else None)

    def _log(self, name: str) -> Path:
        return self.folder.path / f"{name}.log"


async def tear_down(folder: StateFolder, state: State) -> None:
    """End every recorded process, and remove what pods have stored."""
    for name in _in_stop_order(state.processes):
        await Process(state.processes[name]).stop(grace=3)
    if state.format == REAL_NODES_FORMAT:
        await SealedNetwork(_components(folder, state)).remove_volumes()


def _in_stop_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: STOP_ORDER.index(name) if name in STOP_ORDER else -1)


def _components(folder: StateFolder, state: State) -> Components:
    ports = {"port": state.port, "etcd_port": state.etcd_port, "etcd_peer_port": state.etcd_peer_port}
    return Components(folder=folder.path, **ports)
