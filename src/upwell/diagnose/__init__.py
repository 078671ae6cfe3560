"""Root causes over a cluster or a dump, and waiting for them to clear."""
