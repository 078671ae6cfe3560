"""Reading Kubernetes objects: fields and label selectors. Pure."""
