"""Logs and metrics.

Log lines name their object, and are redacted and bounded. Metrics have controller-runtime's names.
"""
