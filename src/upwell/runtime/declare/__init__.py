"""What an author declares: operators, handlers and their rights."""
