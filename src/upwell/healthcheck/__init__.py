"""The verdict on any one object, from that object alone.

`upwell why`, `upwell wait` and the runtime all judge with this package, so they agree. It is pure: it does no I/O and
reads no clock. `builtin` has one rule for each of Kubernetes' own kinds, `contract` reads a status that upwell wrote,
and `heuristics` covers every other kind. `HealthRules` puts a user's own rules in front of them.
"""

from upwell.healthcheck.builtin.kinds import is_built_in
from upwell.healthcheck.contract import follows_contract
from upwell.healthcheck.rules import DEFAULT_RULES, HealthRules, health

__all__ = ["DEFAULT_RULES", "HealthRules", "follows_contract", "health", "is_built_in"]
