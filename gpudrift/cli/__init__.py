"""The command line. Modules here import only click until their command runs, so that --help is quick."""

import os
import sys


def main() -> None:
    from gpudrift.cli.root import root

    try:
        root(prog_name="gpudrift")
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
