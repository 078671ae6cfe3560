"""The `upwell` command.

`main` loads one module of `commands` when it is called for, and turns a user's mistake into one line and exit status 2.
A command only parses its `arguments`, calls the library, and prints the result with `render`. `demos` holds the
scenarios of `upwell demo`.
"""
