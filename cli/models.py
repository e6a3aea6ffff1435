"""Commands that use a trained model in Python."""

from pathlib import Path

import click

import clausewright
from clausewright import Composite, load_split
from clausewright.console import Console
from clausewright.datasets import read_images

from .command import PATH, Report, check_not_input, command, data_argument, model_argument, threads_option
from .reports import evaluation_report, model_report


@command
@model_argument
@data_argument
@threads_option
def evaluate(console: Console, model_path: Path, data: Path, threads: int | None) -> Report:
    """Score a model, and each of its specialists.

    It uses DATA's test split where there is one.
    """
    model, split = Composite.load(model_path), load_split(data)
    with console.bar("Evaluating", len(split)) as progress:
        return evaluation_report(clausewright.evaluate(model, split, threads=threads, progress=progress))


@command
@model_argument
@click.argument("images", nargs=-1, required=True, type=PATH)
@threads_option
def predict(console: Console, model_path: Path, images: tuple[Path, ...], threads: int | None) -> Report:
    """Classify picture files, or the images in .npy or .npz files."""
    model = Composite.load(model_path)
    pixels, names = read_images(images, model.image_shape)
    with console.bar("Predicting", len(pixels)) as progress:
        sums = model.class_sums(pixels, threads=threads, progress=progress)
    predictions = [
        {"image": name, "class": model.class_names[index], "index": index, "class_sums": row}
        for name, index, row in zip(names, sums.argmax(1).tolist(), sums.tolist(), strict=True)
    ]
    lines = [f"{prediction['image']}\t{prediction['class']}" for prediction in predictions]
    return Report({"images": len(names), "predictions": predictions}, lines)


@command
@click.argument("models", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The model file to write.")
@click.option("--without", metavar="NAME", multiple=True, help="Leave this specialist out. It may be repeated.")
def combine(console: Console, models: tuple[Path, ...], output: Path, without: tuple[str, ...]) -> Report:
    """Join models, or remove specialists, without retraining."""
    check_not_input(output, *models)
    model = clausewright.combine(*map(Composite.load, models), without=without)
    model.save(output)
    report = model_report(model)
    return Report(report.fields | {"model": output}, [*report.lines, "", f"Saved {output}."])


@command
@model_argument
def info(console: Console, model_path: Path) -> Report:
    """Describe a model."""
    return model_report(Composite.load(model_path))
