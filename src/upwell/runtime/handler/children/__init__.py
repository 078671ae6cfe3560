"""Applying and pruning children: how one is marked as a parent's, when it has drifted, and when it may be deleted."""
