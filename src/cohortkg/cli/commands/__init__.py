"""One module per command. Its docstring is the command's help, and `run(invocation)` gives the exit status."""
