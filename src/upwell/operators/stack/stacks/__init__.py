"""A Stack: when to run, and what the runs mean."""
