"""The controller loop, and one attempt at one object."""
