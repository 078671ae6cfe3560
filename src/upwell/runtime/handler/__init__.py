"""What a running handler can call."""
