"""Reading the YAML and JSON files that users write.

Bytes become text in `encoding`, and text becomes JSON's types in `json_values` and `yaml_values`. Whatever is ambiguous
or past the `limits` is an error that names the file and the line. Dumps are read more leniently, with the same parts.
"""

from upwell.documents.encoding import decode_text
from upwell.documents.limits import MAX_BYTES, DocumentError
from upwell.documents.load import load_documents

__all__ = ["MAX_BYTES", "DocumentError", "decode_text", "load_documents"]
