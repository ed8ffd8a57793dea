"""`python -m cohortkg`, the same as the `cohortkg` command."""

from cohortkg.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
