"""The `clausewright` command. Each command imports its own libraries, so that start-up is quick."""

import atexit
import gc
import io
import signal
import sys

import click

from .commands.build import build
from .commands.camera import camera
from .commands.combine import combine
from .commands.compress import compress
from .commands.demo import demo
from .commands.evaluate import evaluate
from .commands.explain import explain
from .commands.export import export
from .commands.fit import fit
from .commands.import_ import import_
from .commands.info import info
from .commands.load import load
from .commands.margin import margin
from .commands.predict import predict
from .commands.readings import readings
from .commands.train import train
from .commands.tune import tune
from .commands.verify import verify


@click.group(
    commands=[
        fit,
        demo,
        train,
        tune,
        compress,
        margin,
        camera,
        readings,
        evaluate,
        predict,
        combine,
        info,
        explain,
        import_,
        export,
        verify,
        build,
        load,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
)
@click.version_option(package_name="clausewright")
def main() -> None:
    """From labelled images to a verified logic classifier.

    Start with `demo`, or with `fit`, which does the whole job. DATA is a folder for each class, a CSV, .npz or IDX
    files, CIFAR, a zip or tar of one, or a name such as mnist.
    """
    # A scheduler's polite kill then cleans up as Ctrl-C does, and leaves no simulator running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    atexit.register(gc.freeze)  # or Python spends a tenth of a second on Numba's garbage before it exits
    if isinstance(sys.stdout, io.TextIOWrapper):  # what the terminal cannot show is spelled out
        sys.stdout.reconfigure(errors="backslashreplace")
