"""Keeping a stack's outputs: in plain text in a Secret, and masked in status."""

import base64
import re
from collections.abc import Iterable, Mapping
from itertools import count

import msgspec

from upwell import ApiError, Context, Failure
from upwell.operators._shared import Object, controller_reference
from upwell.operators.stack.agent.agent_pb2 import OperationResult
from upwell.operators.stack.fingerprints import fingerprint
from upwell.operators.stack.kinds import Update
from upwell.operators.stack.kinds.common import GROUP

SECRET_KEYS_ANNOTATION = f"{GROUP}/secrets"

_ILLEGAL = re.compile(r"[^-._a-zA-Z0-9]|^\.(?=\.|$)")
_MAX_KEY_LENGTH = 240


async def store_outputs(update: Update, outputs: Mapping[str, OperationResult.Output], ctx: Context) -> None:
    """Create the Update's Secret, unless an earlier attempt did, and record the outputs in status."""
    update.status.masked_outputs = {name: msgspec.json.decode(outputs[name].masked_json) for name in sorted(outputs)}
    plain = {name: output.plain_json for name, output in outputs.items()}
    salt = f"{update.metadata.namespace}/{update.spec.workspace_name}"
    update.status.outputs_revision = await fingerprint(plain, salt=salt)
    if update.metadata.deletion_timestamp:
        return  # The Secret would go with it at once, and a terminating namespace would refuse it.
    secret = outputs_secret(update, outputs)
    name = secret["metadata"]["name"]
    try:
        await ctx.api.create(secret)
    except ApiError as error:
        if error.code != 409:
            raise
        existing = await ctx.api.get("v1/Secret", name)
        if existing is None or existing["metadata"].get("ownerReferences") != secret["metadata"]["ownerReferences"]:
            raise Failure("AlreadyExists", f"Secret/{name} is not this Update's; delete it") from None
    update.status.outputs = name


def outputs_secret(update: Update, outputs: Mapping[str, OperationResult.Output]) -> Object:
    """Return the Secret with one JSON value for each output."""
    keys = secret_keys(outputs)
    secret = sorted(keys[name] for name in outputs if outputs[name].secret)
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": f"{update.metadata.name}-stack-outputs",
            "annotations": {SECRET_KEYS_ANNOTATION: msgspec.json.encode(secret).decode()},
            "ownerReferences": [controller_reference(update)],
        },
        "immutable": True,
        "data": {keys[name]: base64.b64encode(outputs[name].plain_json.encode()).decode() for name in outputs},
    }


def secret_keys(names: Iterable[str]) -> dict[str, str]:
    """Give each name a key of its own that a Secret accepts. A name that is legal as it stands keeps it."""
    legal = {name: _ILLEGAL.sub("_", name)[:_MAX_KEY_LENGTH] or "_" for name in names}
    keys: dict[str, str] = {}
    for name in sorted(legal, key=lambda name: (legal[name] != name, name)):
        candidates = (legal[name] if number == 1 else f"{legal[name]}_{number}" for number in count(1))
        keys[next(key for key in candidates if key not in keys)] = name
    return {name: key for key, name in keys.items()}
