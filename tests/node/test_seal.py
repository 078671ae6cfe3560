"""The node is root only inside, has no route out, changes nothing of the machine, and leaves nothing."""

import os
import pwd
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import upwell
from upwell.local.cache import cache_folder
from upwell.local.sealed.ids import COUNT, IdMap
from upwell.testing.waiting import eventually

# The fixture skips these tests where no node can run, and has installed the programs where one can.
pytestmark = [pytest.mark.real_node, pytest.mark.usefixtures("cluster")]

OWNER = """
import asyncio
from upwell.local import ControlPlane

CONTAINER = {
    "name": "app",
    "image": "upwell.test/shell",
    "command": ["sh", "-c", "mount -t tmpfs sealed-mark /tmp && exec sleep 4242"],
    "securityContext": {"privileged": True},
}
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [CONTAINER]}}

async def main():
    async with ControlPlane(real_node=True) as plane, plane.client() as client:
        await client.create(POD)
        print(plane.folder, flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""
SUBORDINATE_IDS = 3_000_000


def the_machine():
    settings = ("net/ipv4/ip_forward", "vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/hostname")
    return {
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "routes": Path("/proc/net/route").read_text(),
        "interfaces": sorted(psutil.net_if_addrs()),
        "settings": [Path("/proc/sys", name).read_text() for name in settings],
        "cgroups": [path for path in Path("/sys/fs/cgroup").rglob("*") if path.name.startswith(("kubepods", "k8s"))],
    }


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


async def assert_sealed(command, first_id):
    before = the_machine()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd="/") as owner:  # noqa: ASYNC220
        try:
            folder = Path(owner.stdout.readline().strip())
            assert folder.name.startswith("upwell-")
            tree = psutil.Process(owner.pid)

            def container():
                with suppress(psutil.NoSuchProcess):
                    return next((each for each in tree.children(recursive=True) if "4242" in each.cmdline()), None)

            sleeper = await eventually(container)
            processes = tree.children(recursive=True)
            outside = tree.children()  # The watchdog, and an nsenter for each program.
            sealed = [each for each in processes if each not in outside]
            named = {}
            for process in sealed:
                with suppress(psutil.NoSuchProcess):
                    named[process.name()] = process
                    assert all(first_id <= each < first_id + COUNT for each in (*process.uids(), *process.gids()))
            assert {"kube-apiserver", "kubelet", "containerd"} < named.keys()
            assert sleeper in sealed

            kubelet = named["kubelet"]
            assert "sealed-mark" in read(sleeper, "mountinfo")
            assert_no_route_out(kubelet)
            assert_no_route_out(sleeper)
            assert_nothing_of_the_machine_is_writable(kubelet, folder)
            assert the_machine() == before
        finally:
            owner.kill()
    await eventually(lambda: all(map(is_gone, processes)) and not folder.exists())
    assert the_machine() == before


def read(process, file):
    return Path("/proc", str(process.pid), file).read_text()


def assert_no_route_out(process):
    destinations = [line.split()[1] for line in read(process, "net/route").splitlines()[1:]]
    networks = {tuple(reversed(bytes.fromhex(each)))[:2] for each in destinations}
    assert networks == {(10, 88), (10, 96)}


def assert_nothing_of_the_machine_is_writable(process, folder):
    mounts = [line.split() for line in read(process, "mounts").splitlines()]
    writable = {(kind, target) for _, target, kind, options, *_ in mounts if options.startswith("rw")}
    virtual = ("tmpfs", "proc", "sysfs", "devpts", "devtmpfs", "overlay", "nsfs")
    assert {target for kind, target in writable if kind not in virtual} <= {str(folder)}


async def test_the_node_is_sealed_and_a_kill_leaves_nothing():
    await assert_sealed([sys.executable, "-c", OWNER], IdMap.for_this_user().first_uid)


@pytest.fixture
def as_nobody():
    """Return a command's prefix that runs it as `nobody`, in a mount namespace where /etc/subuid is `ranges`."""
    if os.geteuid() != 0:
        pytest.skip("only root can become another user; the other tests already run as one who is not root")
    nobody = pwd.getpwnam("nobody")
    needed = [Path(sys.base_prefix), Path(sys.prefix), Path(upwell.__file__).parent, cache_folder()]
    closed = {
        next((each for each in reversed(path.parents) if not each.stat().st_mode & stat.S_IXOTH), None)
        for path in needed
    }

    with tempfile.TemporaryDirectory() as scratch:

        def prefix(ranges):
            file = Path(scratch, "ranges")
            file.write_text(ranges)
            steps = [["mount", "--bind", file, f"/etc/{name}"] for name in ("subuid", "subgid")]
            for number, folder in enumerate(filter(None, closed)):
                # A folder that others can enter, with only what is needed, takes the place of one that they cannot.
                view = Path(scratch, str(number))
                for path in (path for path in needed if path.is_relative_to(folder)):
                    (view / path.relative_to(folder)).mkdir(parents=True, exist_ok=True)
                    steps.append(["mount", "--bind", path, view / path.relative_to(folder)])
                steps.append(["mount", "--rbind", view, folder])
            script = " && ".join([*(shlex.join(map(str, step)) for step in steps), 'exec "$@"'])
            become = ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
            environment = ["env", f"UPWELL_CACHE_DIR={cache_folder()}", "TMPDIR=/tmp"]
            return ["unshare", "--mount", "sh", "-c", script, "sh", *become, *environment]

        yield prefix


@pytest.fixture
def newuidmap(pytestconfig):
    if not shutil.which("newuidmap") and not pytestconfig.getoption("require_real_node"):
        pytest.skip("needs newuidmap, from the package uidmap")


@pytest.mark.usefixtures("newuidmap")
async def test_it_is_the_same_for_a_user_with_subordinate_ids(as_nobody):
    prefix = as_nobody(f"someone:100000:{COUNT}\nnobody:200000:10\nnobody:{SUBORDINATE_IDS}:{COUNT}\n")
    await assert_sealed([*prefix, sys.executable, "-c", OWNER], SUBORDINATE_IDS)


def refusal_of(prefix):
    done = subprocess.run(
        [*prefix, sys.executable, "-m", "upwell", "dev", "--real-node"], capture_output=True, text=True, cwd="/"
    )
    assert done.returncode == 2
    (_, line) = done.stderr.splitlines()
    return line


@pytest.mark.usefixtures("newuidmap")
def test_a_user_without_subordinate_ids_is_told_how_to_get_them(as_nobody):
    assert "/etc/subuid gives nobody no range of 65536 ids; add one with usermod" in refusal_of(as_nobody(""))


def test_where_ids_cannot_be_mapped_it_says_so_and_does_not_go_on_without():
    # Root of a user namespace with a single id, as in a rootless container.
    line = refusal_of(["unshare", "--user", "--map-root-user"])
    assert "a real node cannot run here: cannot map 65536 ids" in line
