"""Writing an outcome to the API server: status, finalizers and Events."""
