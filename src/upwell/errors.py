"""The errors for a mistake in a program or its surroundings, which need no extra to import."""


class SetupError(Exception):
    """A mistake in a program, its arguments or its surroundings. The message is one line: the cause, then the fix."""


class CannotSeal(SetupError):
    """This machine cannot run a real node: it does not allow the namespaces, or lacks a program."""

    def __init__(self, why: str) -> None:
        super().__init__(f"a real node cannot run here: {why}")
