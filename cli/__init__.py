"""The `clausewright` command. Each command imports its own libraries, so that start-up is quick."""

import io
import signal
import sys

import click

from . import boards, explaining, fitting, hardware, importing, models, training


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100})
@click.version_option(package_name="clausewright")
def main() -> None:
    """From labelled images to a verified logic classifier.

    DATA is CIFAR-10's binary folder, a folder of IDX files, or an .npz file.
    """
    # A scheduler's polite kill then cleans up as Ctrl-C does, and leaves no simulator running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # what the terminal cannot show is spelled out
        sys.stdout.reconfigure(errors="backslashreplace")


for _module in (fitting, training, models, explaining, importing, hardware, boards):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
