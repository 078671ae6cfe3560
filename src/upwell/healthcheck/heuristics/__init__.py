"""Health rules for unknown kinds, from the conventions that controllers share."""
