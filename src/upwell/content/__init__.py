"""Files from an OCI image or a folder: verified, confined, and within a size limit. It needs the extra `content`.

What goes wrong is a `Failure` with the reason `SourceUnavailable`, or a terminal one with `InvalidReference`, so a
handler can let it rise.
"""

from upwell._exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)  # __init__.pyi lists the names.
