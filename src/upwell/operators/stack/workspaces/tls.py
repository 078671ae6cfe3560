"""The certificate of a pod's agent."""

from upwell import Context, Failure, Waiting, controller_of
from upwell.certificates import Authority, Certificates
from upwell.operators._shared import Object, controller_reference, now
from upwell.operators.stack.connection import AGENT_HOST
from upwell.operators.stack.kinds import Workspace


def secret_name(workspace: Workspace) -> str:
    """Return the name of the Secret that the pod mounts."""
    return f"{workspace.metadata.name}-workspace-tls"


async def ensure_certificate(workspace: Workspace, ctx: Context) -> str:
    """Return the authority of the certificate in the Workspace's Secret. That signs nothing else, ever.

    The Secret is only ever created, so that the operator needs no right to change or delete Secrets.
    """
    name = secret_name(workspace)
    secret = await ctx.get("v1/Secret", name) or await ctx.api.create(_new_secret(workspace))
    owner, kept = controller_of(secret), Certificates.from_data(secret.get("data") or {})
    if owner is None or owner.uid != workspace.metadata.uid:
        if owner and (owner.kind, owner.name) == (workspace.ref.kind, workspace.ref.name):
            raise Waiting("RollingUpdate", f"waiting for Secret/{name} to go with the Workspace before this one")
        raise Failure("AlreadyExists", f"Secret/{name} is not this Workspace's; delete or rename it")
    if kept.serving is None or kept.serving.expires < now() or not kept.bundle.startswith(b"-----BEGIN"):
        raise Failure("ConnectionFailed", f"Secret/{name} holds no valid certificate; delete it, and a new one is made")
    return kept.bundle.decode(errors="replace")


def _new_secret(workspace: Workspace) -> Object:
    authority = Authority.create("upwell-workspace")
    made = Certificates(authority.pair.certificate, authority.issue(AGENT_HOST, hosts=[AGENT_HOST]))
    metadata = {"name": secret_name(workspace), "ownerReferences": [controller_reference(workspace)]}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": made.to_data()}
