"""The three kinds, as users write and read them."""
