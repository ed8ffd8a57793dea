"""One module per command: its docstring is the help, and `run(invocation)` gives the exit status."""
