"""The certificate of a pod's agent."""

from datetime import timedelta

from upwell import Context
from upwell.certificates import Authority, Certificates
from upwell.operators._shared import now
from upwell.operators.stack.connection import AGENT_HOST
from upwell.operators.stack.kinds import Workspace

_RENEW_BEFORE = timedelta(days=30)


def secret_name(workspace: Workspace) -> str:
    """Return the name of the Secret that the pod mounts."""
    return f"{workspace.metadata.name}-workspace-tls"


async def apply_certificate(workspace: Workspace, ctx: Context) -> str:
    """Keep a certificate in the Workspace's Secret, and return its authority. That signs nothing else, ever."""
    name = secret_name(workspace)
    data = (await ctx.get("v1/Secret", name) or {}).get("data") or {}
    kept = Certificates.from_data(data)
    if (
        kept.serving is None
        or not kept.bundle.startswith(b"-----BEGIN")
        or kept.serving.expires < now() + _RENEW_BEFORE
    ):
        authority = Authority.create("upwell-workspace")
        kept = Certificates(authority.pair.certificate, authority.issue(AGENT_HOST, hosts=[AGENT_HOST]))
    await ctx.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": kept.to_data()})
    return kept.bundle.decode(errors="replace")
