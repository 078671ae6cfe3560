"""Reading the YAML and JSON files that users write: exactly, or not at all."""

from upwell.status.documents.limits import MAX_BYTES, DocumentError
from upwell.status.documents.load import load_documents

__all__ = ["MAX_BYTES", "DocumentError", "load_documents"]
