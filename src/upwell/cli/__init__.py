"""The `upwell` command: arguments and terminal rendering."""
