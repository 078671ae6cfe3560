"""The walk from an object to its root causes."""
