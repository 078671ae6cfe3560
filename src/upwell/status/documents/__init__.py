"""Reading the YAML and JSON files that users write: exactly, or not at all."""

from upwell.status.documents.encoding import decode as decode_text
from upwell.status.documents.limits import MAX_BYTES, DocumentError
from upwell.status.documents.load import load_documents

__all__ = ["MAX_BYTES", "DocumentError", "decode_text", "load_documents"]
