"""The converters between the imported versions of a CRD."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

from upwell.model.importing.equivalence import schema_differences
from upwell.model.importing.source import WIDTH, docstring, indented, literal

FUNCTION = "add_converters"

_MAX_LISTED = 10

Version = Mapping[str, Any]


def converters(versions: Mapping[str, Version], *, has_webhook: bool) -> tuple[str, list[str]]:
    """Return the function that registers them, and notes. `versions` is by class, with the stored one first.

    With no webhook the API server keeps each field by its name, and so do they. What a webhook did with fields that
    differ is not in the CRD, so there they raise until they are written.
    """
    (stored, schema), *others = versions.items()
    notes = [f"{stored} is the stored version. Call {FUNCTION}(operator), or the CRD will have no other."]
    functions = []
    for other, version in others:
        paths = schema_differences(version, schema)
        is_unknown = bool(paths) and has_webhook
        if is_unknown:
            notes.append(f"Write the converters of {other}, which raise: only its webhook knew what they must do.")
        listed = ", ".join(paths[:_MAX_LISTED]) + ", ..." * (len(paths) > _MAX_LISTED)
        # A path is the CRD's text, and must not end the comment.
        lines = textwrap.wrap(literal(f"The two differ in {listed}")[1:-1], WIDTH - 6) if paths else []
        comment = "".join(f"# {line}\n" for line in lines)
        for direction, source, target in (("from", other, stored), ("to", stored, other)):
            name = f"{direction}_{re.sub('[^a-z0-9]', '_', version['name'])}"
            body = f"return {target}.from_dict(obj.to_dict())"
            if is_unknown:
                body = f'raise NotImplementedError("write {name}")'
            heading = f"@operator.convert({source}, {target})\ndef {name}(obj: {source}) -> {target}:"
            functions.append(f"{comment}{heading}\n{indented(body)}")
            comment = ""
    body = "\n\n".join([docstring("Have `operator` serve every version."), *functions])
    return f"def {FUNCTION}(operator: Operator) -> None:\n{indented(body)}", notes
