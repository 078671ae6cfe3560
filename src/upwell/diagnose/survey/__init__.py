"""Many objects at once, as a list of causes and not of victims.

`heads` walks from each object that no other one owns, `causes` keeps one diagnosis for each cause, and `order` puts
what is failing now first.
"""

from upwell.diagnose.survey.heads import survey
from upwell.diagnose.survey.order import is_inconclusive, worst_first

__all__ = ["is_inconclusive", "survey", "worst_first"]
