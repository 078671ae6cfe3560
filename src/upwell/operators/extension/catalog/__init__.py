"""File-based catalogs: reading them, serving them, and choosing a bundle from them."""
