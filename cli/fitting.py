"""The command that does the whole job, and those that suit a finished model to a device."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from clausewright import Camera, Composite, Dataset, Readings, load_dataset
from clausewright.console import Console
from clausewright.errors import require

from .boards import baud_option
from .command import (
    PATH,
    Report,
    check_output,
    command,
    data_argument,
    device_option,
    model_argument,
    threads_option,
)
from .data_options import crop_numbers, data_options
from .goals import goal_options
from .margins import coverage_report, sure_accuracy_option
from .reports import model_report
from .training import Reading, mirror_option, recipe_option, resumable, seed_option, test_report

_output_option = click.option("-o", "--output", type=PATH, required=True, help="The model file to write.")


@command
@data_argument
@click.option(
    "--board", required=True, help="icebreaker, upduino, ulx3s-25f, ulx3s-85f, file.py:Class, or one such as cortex-m4."
)
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write in.")
@click.option("--min-rate", type=float, help="The fewest images a second, with an FPGA's link included.")
@sure_accuracy_option
@goal_options
@baud_option
@data_options
@recipe_option
@click.option("--clauses", type=int, help="The most in all, even if there is room for more.")
@click.option("--images", default=100, help="How many test images to verify the design on.")
@mirror_option
@seed_option
@device_option
@threads_option
def fit(console: Console, data: Path, board: str, output: Path, reading: Reading, **options: Any) -> Report:
    """From labelled pictures to a verified design for a board.

    It trains, keeps the most accurate model that fits, verifies it, builds it and explains it. The same command
    resumes an interrupted run.
    """
    from . import pipeline

    with resumable(console):
        return pipeline.fit(data, board, output, quiet=console.quiet, **reading, **options)


@command
@model_argument
@data_argument
@_output_option
@click.option("--accuracy", type=float, help="Take the least margin whose answers are this accurate, such as 0.99.")
@click.option("--coverage", type=float, help="Take the greatest margin that still answers this share, such as 0.9.")
@click.option("--value", type=int, help="Take this margin. 0 removes it.")
@threads_option
def margin(
    console: Console, model_path: Path, data: Path, output: Path, value: int | None, threads: int | None, **goal: Any
) -> Report:
    """Let a model say "unsure" when no class leads by a margin.

    The margin is fitted on DATA's validation split, or on all of a DATA that is not split. The model must not have
    learned from those images.
    """
    from clausewright.margins import check_goal, fit_margin

    check_output(output, data, beside=["coverage"])
    given = [each for each in (value, *goal.values()) if each is not None]
    require(len(given) == 1, "give one of --accuracy, --coverage and --value")
    if value is None:
        check_goal(**goal)
    model = replace(Composite.load(model_path), margin=value or 0)
    dataset = load_dataset(data, like=model, console=console)
    if not dataset.validation and not (dataset.train and dataset.test):
        only = dataset.train or dataset.test
        dataset = Dataset(only, None, only)
    if value is None:
        require(
            dataset.validation,
            f"{data} has no validation split, and the model has probably learned its training images; "
            "give other labelled images, or let `train` or `fit` hold some out with --sure-accuracy",
        )
        assert dataset.validation
        model = fit_margin(model, dataset.validation, threads=threads, **goal)
    scores, curves = test_report(model, dataset, threads, console), coverage_report(model, dataset, output, threads)
    model.save(output)
    return Report(scores.fields | curves.fields | {"model": output}, [*scores.lines, *curves.lines, f"Saved {output}."])


@command
@model_argument
@click.argument("frames", metavar="WxH:FORMAT")
@_output_option
@click.option("--crop", metavar="LEFT,TOP,W,H", help="The part of a frame to use.  [default: the middle]")
def camera(console: Console, model_path: Path, frames: str, output: Path, crop: str | None) -> Report:
    """Give a model a camera, such as 320x240:rgb565be, so that a device takes its frames as they are.

    "none" takes the camera away.
    """
    check_output(output)
    model = Composite.load(model_path)
    require(not isinstance(model.capture, Readings), f"{model_path} takes rows of readings, and not pictures")
    height, width, channels = model.image_shape
    if frames == "none":
        require(crop is None, "--crop is a part of a camera's frame; leave it out")
        made = None
    else:
        require(channels in (1, 3), f"a camera gives grey or colour, but the model takes {channels} channels")
        colours = "grey" if channels == 1 else model.preparation.channel_order
        made = Camera.of(frames, (height, width), colours, None if crop is None else crop_numbers(crop))
    model = replace(model, preparation=structs.replace(model.preparation, capture=made))
    model.save(output)
    report = model_report(model)
    return Report(report.fields | {"model": output}, [*report.lines, "", f"Saved {output}."])
