"""The `ontick` command: parse, call a public function, print."""

import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from ontick.cli.parser import Parser
from ontick.core.errors import BadInput, OntickError, make_unknown_name_error

COMMANDS = {
    "demo": ("demo", "train, export, and drive a PyBullet robot in real time"),
    "list": ("catalog", "show the presets, tasks and learners"),
    "init": ("init", "draft a task file for a model, or a robot config for a task"),
    "train": ("train", "train a policy"),
    "export": ("policy_file", "export a run's checkpoint as a policy file"),
    "adopt": ("policy_file", "make a policy file of another library's ONNX policy"),
    "inspect": ("policy_file", "check a policy file and show its contract"),
    "eval": ("run", "score a policy in process"),
    "serve": ("run", "run the controller"),
    "sim": ("run", "connect a simulated robot to a controller"),
    "robot": ("robot", "connect a physical robot to a controller"),
    "run": ("run", "serve and sim, as two processes"),
    "replay": ("run", "run a recording's inputs through a policy again"),
    "excite": ("identify", "write a policy that excites a robot for identification"),
    "identify": ("identify", "fit a task file's model to recordings of the robot"),
    "margin": ("margin", "find the delay, noise and dynamics that a policy tolerates"),
    "study": ("robustness", "train and score a grid of configs"),
    "report": ("robustness", "make an HTML page of a run, an evaluation, margins, a study or a recording"),
    "status": ("admin", "show each robot's state and timing"),
    "arm": ("admin", "let a robot move"),
    "stop": ("admin", "stop robots, and wait until they acknowledge"),
    "swap": ("admin", "change the running policy"),
    "command": ("admin", "stream set-points"),
    "keys": ("admin", "make keys for a network endpoint"),
}
"""Each command's module in `ontick.cli`, which defines `handle_NAME_command`, and its summary."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line. Return the exit status: 0 for success, 1 for a failure, 2 for bad input."""
    if arguments is None:
        arguments = sys.argv[1:]
    name, *command_arguments = arguments or ["--help"]
    if name in ("-h", "--help", "help"):
        _print_usage()
        return 0
    if name == "--version":
        print("ontick", importlib.import_module("importlib.metadata").version("ontick"))
        return 0
    _configure_output()
    try:
        _dispatch_command(name, command_arguments)
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 1
    except (OntickError, OSError, MemoryError) as error:
        _print_error(error)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        return 1
    return 0


def _print_usage() -> None:
    print("usage: ontick COMMAND ...\n")
    for name, (_, summary) in COMMANDS.items():
        print(f"  {name:9}{summary}")
    print("\n'ontick COMMAND --help' shows its settings.")


def _configure_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a robot's name must not break an ASCII terminal
    logger = logging.getLogger("ontick")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False


def _dispatch_command(name: str, arguments: Sequence[str]) -> None:
    if name not in COMMANDS:
        raise make_unknown_name_error("command", name, COMMANDS)
    module_name, summary = COMMANDS[name]
    module = importlib.import_module(f"ontick.cli.{module_name}")
    handler = getattr(module, f"handle_{name}_command")
    handler(Parser(name, summary, arguments))


def _print_error(error: Exception) -> None:
    message = " ".join(str(error).splitlines()) or "out of memory"
    # A message may quote a user's file, whose escape codes must not reach the terminal.
    printable_message = "".join(character if character.isprintable() else "?" for character in message)
    print("error:", printable_message, file=sys.stderr)
