"""An Update: one run, in the background, and its result."""
