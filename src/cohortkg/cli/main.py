"""Entry point: choose a command, run it, and turn errors into messages and exit statuses."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from cohortkg.errors import CohortKGError

if TYPE_CHECKING:
    from cohortkg.cli.config import Invocation

__all__ = ["main"]

COMMANDS = {
    "benchmark": "compare graph networks with tabular models on shared folds",
    "report": "write a benchmark's report again from its stored results",
    "fit": "train one model on a whole cohort, and save it",
    "predict": "score new patients with a saved model, or assign them to saved clusters",
    "build": "write a cohort's graph under a schema",
    "validate": "check a graph for leaks, and for what a model could not reach",
    "query": "run SPARQL on a graph",
    "template": "start a schema of your own, or show how one lays out a patient",
    "draw": "draw one patient's graph under one or several schemas",
    "describe": "show how a table is read, and save that as an editable cohort file",
    "neighbours": "show which terms an ontology embedding puts together",
    "stratify": "find subgroups of patients without imputing what is missing",
    "communities": "find communities of patients and diseases, from notes or edges",
}
_INFO = ("config", "defaults", "defaults-tree", "plugins", "searchpath", "all")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 when done, 1 if a check or job failed, 2 for bad input."""
    if arguments is None:
        _collect_garbage_rarely()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] in (["-sc"], ["--shell-completion"]):
        return _complete(arguments[1:])
    name = _main_parser().parse_args(arguments[:1] or ["--help"]).command
    # Imported late, so that `cohortkg --help` answers at once.
    from cohortkg.cli import showing

    command = importlib.import_module(f"cohortkg.cli.commands.{name}")
    parser = _command_parser(name, command.__doc__)
    options = parser.parse_intermixed_args(arguments[1:])
    if (options.package or options.resolve) and not options.cfg:
        parser.error("--package and --resolve go with --cfg")
    invocation = _invocation(name, options)
    try:
        if options.help:
            print(f"{parser.format_help()}\nsettings:\n{showing.help_text(invocation)}")
        elif options.cfg:
            print(
                showing.config_text(invocation, options.cfg, options.package, resolve=options.resolve), end=""
            )
        elif options.info:
            showing.run_hydra(invocation, ["--info", options.info])
        else:
            return _run(command, invocation)
        return 0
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


def _collect_garbage_rarely() -> None:
    """The libraries make a million lasting objects, which each full collection searches in vain."""
    gc.set_threshold(50_000, 100)
    atexit.register(gc.freeze)


def _run(command: ModuleType, invocation: "Invocation") -> int:
    """Run the jobs in turn. One that fails stops no other, and the worst exit status counts."""
    from cohortkg.cli.config import input_files
    from cohortkg.cli.hydra_node import JOINT_COMMANDS
    from cohortkg.cli.terminal import log_to_terminal
    from cohortkg.storage import protecting

    with log_to_terminal():
        if invocation.command in JOINT_COMMANDS:
            return int(command.run(invocation))
        jobs, statuses = invocation.jobs(), []
        with protecting(input_files(jobs)):
            for number, settings in enumerate(jobs, start=1):
                if len(jobs) > 1:
                    print(f"Job {number} of {len(jobs)}: {settings['out']}", flush=True)
                try:
                    statuses.append(int(command.run(replace(invocation, settings=settings))))
                except CohortKGError as error:
                    print(f"cohortkg {invocation.command}: {error}", file=sys.stderr)
                    statuses.append(error.exit_status)
    if len(jobs) > 1 and any(statuses):
        print(f"{sum(map(bool, statuses))} of {len(jobs)} jobs failed.", file=sys.stderr)
    return max(statuses)


def _complete(arguments: Sequence[str]) -> int:
    """Hydra's shell scripts call `cohortkg -sc query=SHELL`, with the line so far in COMP_LINE."""
    from cohortkg.cli import showing
    from cohortkg.cli.config import Invocation

    if not "".join(arguments).startswith("query="):
        showing.run_hydra(Invocation("report", tuple(arguments)), ["--shell-completion"])
        return 0
    *words, word = re.split(r" +", os.environ.get("COMP_LINE", ""))[1:] or [""]
    if not words:
        print(*(name for name in COMMANDS if name.startswith(word)), sep="\n")
    elif words[0] in COMMANDS:
        # A line that is still wrong has no completions.
        with suppress(CohortKGError, SystemExit), redirect_stderr(None):
            options = _command_parser(words[0], None).parse_intermixed_args(words[1:])
            print(*showing.completions(_invocation(words[0], options), word), sep="\n")
    return 0


def _invocation(name: str, options: argparse.Namespace) -> "Invocation":
    from cohortkg.cli.config import Invocation

    return Invocation(
        name, tuple(options.overrides), options.config_dir, options.config_name, options.multirun
    )


def _main_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<13}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="cohortkg",
        usage="cohortkg COMMAND [KEY=VALUE ...]",
        description=f"Does a graph, and which schema, help on your patients?\n\ncommands:\n{listing}",
        epilog="`cohortkg COMMAND --help` lists a command's settings.\n"
        'For tab completion: eval "$(cohortkg -sc install=bash)", or zsh or fish.',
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
    add = parser.add_argument
    add("-m", "--multirun", action="store_true", help="sweep (a list a,b always does)")
    folder_flags = ("-cd", "--config-dir", "-cp", "--config-path")
    add(*folder_flags, dest="config_dir", type=Path, metavar="DIR", help="a folder of your own configs")
    add("-cn", "--config-name", metavar="NAME", help=f"a config there that extends {name}.yaml")
    add("-c", "--cfg", choices=("job", "hydra", "all"), help="print the config, and run nothing")
    add("-p", "--package", metavar="KEY", help="with --cfg: print only this part")
    add("--resolve", action="store_true", help="with --cfg: resolve interpolations")
    add(
        "-i",
        "--info",
        nargs="?",
        const="all",
        choices=_INFO,
        metavar="TOPIC",
        help=f"print Hydra's {', '.join(_INFO)}",
    )
    return parser
