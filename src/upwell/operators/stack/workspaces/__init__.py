"""A Workspace: its agent, where that runs, and how it is made ready."""
