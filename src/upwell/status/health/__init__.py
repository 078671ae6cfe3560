"""The verdict on any one object, from that object alone."""

from upwell.status.health.built_in import is_built_in
from upwell.status.health.contract import follows_contract
from upwell.status.health.judge import health

__all__ = ["follows_contract", "health", "is_built_in"]
