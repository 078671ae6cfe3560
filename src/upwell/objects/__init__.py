"""The vocabulary that every layer shares for Kubernetes objects held as plain dicts.

`fields` reads an object in which anything may be missing or of the wrong type, `kinds` names a kind at any version,
`selectors` parses and matches label selectors, and `durations` parses times such as `1h30m`. Nothing here does I/O.
"""
