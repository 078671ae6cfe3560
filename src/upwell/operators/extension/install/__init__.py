"""What a ClusterExtension does: make revisions, and tell how they are."""
