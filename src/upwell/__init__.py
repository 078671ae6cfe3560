"""Kubernetes operators whose failures rise to the object you are looking at, and leave when they are fixed."""
