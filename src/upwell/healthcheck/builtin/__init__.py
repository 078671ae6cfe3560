"""Health rules for Kubernetes' own kinds."""
