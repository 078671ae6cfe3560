"""Runs handlers, and keeps the status contract for them."""
