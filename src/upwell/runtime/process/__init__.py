"""The operator's process: start-up, leader election, endpoints and shutdown."""
