"""From an existing CRD to the source of classes that generate it again. Pure."""
