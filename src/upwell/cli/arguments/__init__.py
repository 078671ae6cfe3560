"""The flags and arguments that commands share."""
