"""A Griffe extension for the reference: show the `>>>` lines under `Example:` as code."""

from typing import Any

import griffe


class Examples(griffe.Extension):
    """Griffe reads `>>>` only under the heading `Examples:`. Elsewhere it is Markdown's sign for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring and ">>> " in obj.docstring.value:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
