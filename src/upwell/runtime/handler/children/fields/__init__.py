"""Who owns which field of a child, and how that changes hands. Pure."""
