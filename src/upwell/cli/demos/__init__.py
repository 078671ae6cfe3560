"""The demos of `upwell demo`. Module NAME has `async def play(stage)`, and its docstring is the summary in `--help`."""
