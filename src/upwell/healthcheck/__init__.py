"""The verdict on any one object, from that object alone."""

from upwell.healthcheck.builtin.kinds import is_built_in
from upwell.healthcheck.contract import follows_contract
from upwell.healthcheck.rules import health

__all__ = ["follows_contract", "health", "is_built_in"]
