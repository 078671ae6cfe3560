"""What a user or an operator's author chooses about a walk."""

from dataclasses import replace

from upwell.diagnose.rules import Rules, load_rules
from upwell.diagnose.walk.scope import Scope


def configured(scope: Scope, *, rules: Rules | None, logs: bool) -> Scope:
    """Return `scope` with a user's `rules`, and reading containers' logs or not. Raises `SetupError` for bad rules."""
    return with_logs(replace(scope, rules=load_rules(rules)), logs)


def with_logs(scope: Scope, logs: bool) -> Scope:
    """Return `scope`, reading containers' logs or not. They need the right to get `pods/log`."""
    return replace(scope, enrich=scope.add_logs if logs else None)
