"""How one object leads to another."""
