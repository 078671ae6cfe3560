"""Reading a stack's outputs, and finding which of them hold a secret."""

from collections.abc import Callable
from typing import Any

import msgspec

from upwell.operators.stack.agent.agent_pb2 import OperationResult, PulumiErrorInfo
from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError

MAX_BYTES = 512 * 1024  # They are stored in a Secret, which holds 1 MiB, and in two statuses.


async def read_outputs(pulumi: Pulumi, stack: str) -> dict[str, OperationResult.Output]:
    """Return the outputs of `stack`, or raise `PulumiError`."""
    command = ("stack", "output", "--json", f"--stack={stack}")
    masked = plain = await pulumi.run(*command, otherwise="UpdateFailed")
    if len(masked) <= 8 * MAX_BYTES and "[secret]" in masked:
        plain = await pulumi.run(*command, "--show-secrets", otherwise="UpdateFailed")
    # The CLI indents its JSON, so the text is only a first measure. Far past the limit it arrives cut.
    if len(plain) <= 8 * MAX_BYTES:
        outputs = pair_outputs(plain, masked, pulumi.redact)
        if sum(len(f"{name}{output.plain_json}".encode()) for name, output in outputs.items()) <= MAX_BYTES:
            return outputs
    message = f"the update succeeded, but its outputs exceed {MAX_BYTES // 1024} KiB; export less"
    raise PulumiError(PulumiErrorInfo(reason="OutputsTooLarge", message=message))


def pair_outputs(plain: str, masked: str, redact: Callable[[str], str]) -> dict[str, OperationResult.Output]:
    """Join the two forms of `pulumi stack output --json`. An output is secret if they differ, at any depth."""
    plain_values, masked_values = (msgspec.json.decode(text, type=dict[str, Any]) for text in (plain, masked))
    outputs = {}
    for name, value in plain_values.items():
        # The CLI does not know that a value from the environment is secret.
        shown = _redacted(masked_values.get(name, "[secret]"), redact)
        outputs[redact(name)] = OperationResult.Output(
            plain_json=msgspec.json.encode(value).decode(),
            masked_json=msgspec.json.encode(shown).decode(),
            secret=shown != value,
        )
    return outputs


def _redacted(value: object, redact: Callable[[str], str]) -> object:
    if isinstance(value, dict):
        return {redact(key): _redacted(item, redact) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, redact) for item in value]
    text = str(value)
    return value if (hidden := redact(text)) == text else hidden
