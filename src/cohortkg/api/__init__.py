"""One function per command: it checks, computes, and returns a result that can save itself."""
