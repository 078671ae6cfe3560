"""Showing diagnoses and waits in a terminal."""
