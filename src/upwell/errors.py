"""The error that every layer raises for a user's mistake."""


class SetupError(Exception):
    """A mistake in a program, its arguments or its surroundings. The message is one line: the cause, then the fix."""
