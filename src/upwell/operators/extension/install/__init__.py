"""What a ClusterExtension does: make revisions, and report their state."""
