"""Reading the YAML and JSON files that users write: exactly, or not at all."""

from upwell.documents.encoding import decode as decode_text
from upwell.documents.limits import MAX_BYTES, DocumentError
from upwell.documents.load import load_documents

__all__ = ["MAX_BYTES", "DocumentError", "decode_text", "load_documents"]
