"""From the files of a registry+v1 bundle to phases of objects. Pure."""
