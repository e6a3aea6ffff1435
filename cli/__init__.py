"""The `clausewright` command. Each command imports its own libraries, so that start-up is quick."""

import signal

import click

from . import boards, hardware, models, training


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100})
@click.version_option(package_name="clausewright")
def main() -> None:
    """From labelled images to a verified logic classifier.

    DATA is CIFAR-10's binary folder, a folder of IDX files, or an .npz file.
    """
    # A scheduler's polite kill then cleans up as Ctrl-C does, and leaves no simulator running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


for _command in (
    hardware.demo,
    training.train,
    training.tune,
    training.compress,
    models.evaluate,
    models.predict,
    models.combine,
    models.info,
    hardware.export,
    hardware.verify,
    boards.build,
    boards.load,
):
    main.add_command(_command)
