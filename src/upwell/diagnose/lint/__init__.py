"""`upwell lint`: checking any operator's objects against the status contract."""
