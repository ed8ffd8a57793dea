"""Entry point: choose a command, run it, and turn errors into messages and exit statuses."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from cohortkg.errors import CohortKGError

__all__ = ["main"]

COMMANDS = {
    "benchmark": "compare graph networks with tabular models on shared folds",
    "report": "write a benchmark's report again from its stored results",
    "build": "write a cohort's graph under a schema",
    "validate": "check a graph for leaks, and for what a model could not reach",
    "query": "run SPARQL on a graph",
    "template": "start a schema of your own, or show how one lays out a patient",
    "describe": "show how a table is read, and save that as an editable cohort file",
    "neighbours": "show which terms an ontology embedding puts together",
    "stratify": "find subgroups of patients without imputing what is missing",
    "communities": "find communities of patients and diseases, from notes or edges",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 when done, 1 if a check or job failed, 2 for bad input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    name = _main_parser().parse_args(arguments[:1] or ["--help"]).command
    # Imported late, so that `--help` answers at once.
    from cohortkg.cli.config import Invocation
    from cohortkg.cli.terminal import log_to_terminal
    from cohortkg.storage import protecting

    command = importlib.import_module(f"cohortkg.cli.commands.{name}")
    parser = _command_parser(name, command.__doc__)
    options = parser.parse_intermixed_args(arguments[1:])
    invocation = Invocation(name, tuple(options.overrides), options.config_dir)
    try:
        if options.help:
            print(f"{parser.format_help()}\nsettings:\n{invocation.describe()}")
            return 0
        with log_to_terminal(), protecting(invocation.inputs()):
            return int(command.run(invocation))
    except CohortKGError as error:
        print(f"cohortkg {name}: {error}", file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        logging.getLogger(__name__).debug("The system refused.", exc_info=True)
        print(f"cohortkg {name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"cohortkg {name}: interrupted. Finished results are kept.", file=sys.stderr)
        return 130


def _main_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<13}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="cohortkg",
        usage="cohortkg COMMAND [KEY=VALUE ...]",
        description=f"Does a graph, and which schema, help on your patients?\n\ncommands:\n{listing}",
        epilog="`cohortkg COMMAND --help` lists a command's settings.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"cohortkg {version('cohortkg')}")
    return parser


def _command_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"cohortkg {name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings, in Hydra's syntax")
    parser.add_argument("-h", "--help", action="store_true", help="show this help and the settings")
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="a folder of your own configs")
    if name == "benchmark":
        parser.add_argument("-m", "--multirun", action="store_true", help="sweep (a list a,b always does)")
    return parser
