"""The watched objects, and who is woken when one changes."""
