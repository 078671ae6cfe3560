"""When each object's next attempt is due."""
