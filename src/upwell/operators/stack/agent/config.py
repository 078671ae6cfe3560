"""Setting a stack's configuration."""

import json
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

from upwell.operators.stack.agent.agent_pb2 import SetAllConfigRequest
from upwell.operators.stack.agent.pulumi import Pulumi, PulumiError

Item = SetAllConfigRequest.Item

_NOT_FOR_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


async def set_config(pulumi: Pulumi, stack: str, items: Iterable[Item], settings: Path) -> None:
    """Write `items` into the stack's `settings` file, or raise `PulumiError`."""
    for item in sorted(items, key=_order):
        # `config set` takes only text. So it is given a mark, which is then replaced where the CLI has put it.
        mark = f"upwell-{secrets.token_hex(16)}"
        flags = ["--secret" if item.secret else "--plaintext", *(["--path"] if item.path else [])]
        # One command a key: `set-all` takes values as arguments, which any process can read. It drops one "\n".
        stdin = f"{mark if item.json else item.value}\n".encode()
        await pulumi.run("config", "set", f"--stack={stack}", *flags, "--", item.key, stdin=stdin)
        if item.json:
            _replace(settings, mark, item)


def _order(item: Item) -> tuple[bool, list[str]]:
    """Whole values come before the paths into them, and `a[2]` before `a[10]`, since a list has no gaps."""
    return item.path, [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", item.key)]


def _replace(settings: Path, mark: str, item: Item) -> None:
    text = json.dumps(json.loads(item.value), ensure_ascii=False)  # On one line, JSON is YAML too.
    text = _NOT_FOR_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    before = settings.read_text("utf-8") if settings.exists() else ""
    after, count = re.subn(f"([\"']?){mark}\\1", lambda _: text, before)
    if count != 1:
        raise PulumiError.of("ConfigInvalid", f"{item.key} cannot be set: Pulumi did not write it to {settings.name}")
    settings.write_text(after, "utf-8")
