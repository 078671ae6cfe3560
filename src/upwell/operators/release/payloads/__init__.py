"""A payload: fetching its files, and reading from them the manifests that this cluster includes."""
