"""From a node with no network, or a pod that a plugin does not serve, to the plugin's own pod on that node."""

import re

from upwell.diagnose.edges.edge import Edge, Walk, one_by_one
from upwell.diagnose.finding import Finding
from upwell.diagnose.sources.source import Kind
from upwell.healthcheck.verdict import Flag
from upwell.objects.fields import Object, maps_at, text_at

_DAEMON_SET = Kind("apps/v1", "DaemonSet")
_NO_NETWORK = re.compile(r"failed to set ?up network|network is not ready|networkPlugin")
_NO_DRIVER = re.compile(r"driver name (\S+) not found|/plugins/([^/\s]+)/[\w.-]+\.sock")


def _plugin_folder(finding: Finding) -> str:
    """Return the name of the folder on the node by which the plugin that `finding` misses is known, if there is one."""
    if Flag.NO_NETWORK in finding.flags:
        return "cni"
    if finding.kind != ("", "Pod") or finding.verdict != "failing" or finding.container:
        return ""
    if driver := _NO_DRIVER.search(finding.message):
        return driver[1] or driver[2]
    return "cni" if _NO_NETWORK.search(finding.message) else ""


async def _follow_agents(walk: Walk, finding: Finding) -> None:
    folder, node = _plugin_folder(finding), text_at(finding.obj, "spec", "nodeName") or finding.object.name
    plugins = [each for each in await walk.reader.select(_DAEMON_SET, None) or () if _mounts(each, folder)]
    pods = (
        pod for pods in await walk.reader.owned(plugins) for pod in pods if text_at(pod, "spec", "nodeName") == node
    )
    walk.graph.add_all(finding, (pod for pod in pods if walk.graph.judge(pod).verdict == "failing"))


def _mounts(daemon_set: Object, folder: str) -> bool:
    volumes = maps_at(daemon_set, "spec", "template", "spec", "volumes")
    return any(folder in text_at(each, "hostPath", "path").split("/") for each in volumes)


PLUGINS = Edge(lambda each: bool(_plugin_folder(each)), one_by_one(_follow_agents))
