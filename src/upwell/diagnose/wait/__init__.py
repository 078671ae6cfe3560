"""`upwell wait`: repeating a walk until the objects are ready or fail."""
