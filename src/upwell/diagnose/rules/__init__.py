"""Users' own rules: health as CEL, in the shape of Flux's `healthCheckExprs`, and a list of objects to ignore.

`file` reads and checks them, and makes the `HealthRules` that a walk takes. `expressions` needs the extra `rules`, and
is imported only for a file that has some.
"""

from upwell.diagnose.rules.file import Rules, find_rules_file, load_rules

__all__ = ["Rules", "find_rules_file", "load_rules"]
