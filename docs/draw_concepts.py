"""Draws images/concepts.png from the model `mnist-128` and a test digit: python docs/draw_concepts.py MNIST"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.patches import Rectangle
from numpy.lib.stride_tricks import sliding_window_view

from clausewright import Clauses, Composite, Specialist, load_split, with_camera
from clausewright.arrays import Bits, Integers
from clausewright.specialist import PixelLiterals, decode_literals

DOCS = Path(__file__).parent
BLUE, ORANGE, GREEN, RED, GREY = "#1565c0", "#ef6c00", "#00a152", "#e51c23", "#b0bec5"


def literals_of(clauses: Clauses, clause: int) -> PixelLiterals:
    return decode_literals(clauses.geometry, clauses.literals[clauses.starts[clause] : clauses.starts[clause + 1]])


def matches(clauses: Clauses, clause: int, planes: Bits) -> Integers:
    """The (y, x) of each patch in the clause's box that satisfies all of its literals."""
    geometry, (row, column, plane, negated) = clauses.geometry, literals_of(clauses, clause)
    top, bottom, left, right = clauses.boxes[clause]
    patches = sliding_window_view(planes, (geometry.window_height, geometry.window_width), axis=(1, 2))
    holds = (patches[plane, :, :, row, column] != negated[:, None, None]).all(0)
    return np.argwhere(holds[top:bottom, left:right]) + np.array([top, left])


def fired(specialist: Specialist, image: Integers) -> list[int]:
    planes = specialist.view.planes(image[None])[0]
    return [clause for clause in range(len(specialist.clauses)) if len(matches(specialist.clauses, clause, planes))]


def heading(panel: SubFigure, title: str, text: str) -> None:
    panel.suptitle(f"$\\bf{{{title.replace(' ', '~')}}}$  {text}", x=0.01, ha="left")


def show(axes: Axes, pixels: Integers | Bits, label: str, colours: str = "gray_r") -> None:
    axes.imshow(pixels, cmap=colours, interpolation="nearest")
    axes.set(xticks=[], yticks=[], xlabel=label)


def draw_input(panel: SubFigure, frame: Integers, image: Integers, planes: Bits) -> None:
    heading(panel, "1. Capture and view.", "The capture makes the image, and a view binarises it into planes.")
    axes = panel.subplots(1, 3, width_ratios=[4, 3, 9.4])
    show(axes[0], frame, "a simulated camera frame", "gray")
    show(axes[1], image, "the 28×28 image", "gray")
    tiles = np.pad(planes.astype(float), ((0, 27 - len(planes)), (1, 1), (1, 1)), constant_values=0.15)
    show(axes[2], np.block([list(row) for row in np.split(tiles, 3)]), f'the {len(planes)} planes of the view "edges"')


def draw_clause(panel: SubFigure, clauses: Clauses, clause: int, planes: Bits) -> None:
    heading(panel, "2. Clause.", "It fires if all of its literals hold at one position of the window within its box.")
    literals, (y, x) = literals_of(clauses, clause), matches(clauses, clause, planes)[0]
    top, bottom, left, right = clauses.boxes[clause]
    side, used = clauses.geometry.window_width, np.unique(literals.plane)
    *pictures, key = panel.subplots(1, len(used) + 1, width_ratios=[1] * len(used) + [1.4])
    for axes, plane in zip(pictures, used, strict=True):
        axes.imshow(planes[plane], cmap="gray_r", vmin=0, vmax=2.5)
        axes.set(xticks=[], yticks=[], xlabel=f"plane {plane}")
        area = (left - 0.5, top - 0.5), right - left + side - 1, bottom - top + side - 1
        axes.add_patch(Rectangle(*area, fill=False, color=BLUE, lw=2, ls="--", clip_on=False, label="box"))
        axes.add_patch(Rectangle((x - 0.5, y - 0.5), side, side, fill=False, color=ORANGE, lw=2, label="window"))
        for negated, marker, colour in ((False, "o", GREEN), (True, "X", RED)):
            here = (literals.plane == plane) & (literals.negated == negated)
            label = f"literal: must be {int(not negated)}"
            axes.plot(x + literals.column[here], y + literals.row[here], marker, color=colour, ms=6, label=label)
    key.legend(*pictures[0].get_legend_handles_labels(), loc="center", frameon=False)
    key.axis("off")


def draw_votes(panel: SubFigure, model: Composite, clause: int, image: Integers) -> None:
    heading(panel, "3. Vote.", "The clauses that fire add their weights. The composite adds up its specialists.")
    bars = {"this clause's weights": model.specialists[0].weights[clause]}
    total = np.array(model.bias)
    for specialist in model.specialists:
        chosen = fired(specialist, image)
        label = f'specialist "{specialist.name}":\n{len(chosen)} of {len(specialist.clauses)} clauses fired'
        bars[label] = specialist.multiplier * specialist.weights[chosen].sum(0)
        total += bars[label]
    assert (total == model.class_sums(image[None])[0]).all()
    bars["the composite's class sums,\nwith the biases"] = total
    for axes, (label, values) in zip(panel.subplots(1, len(bars)), bars.items(), strict=True):
        axes.bar(model.class_names, values, color=[BLUE if k == total.argmax() else GREY for k in range(len(total))])
        axes.set_xlabel(label)
        axes.spines[["top", "right"]].set_visible(False)


def draw_stages(panel: SubFigure) -> None:
    heading(panel, "From training to a device", "")
    axes = panel.subplots()
    stages = [
        "Tsetlin machines\npropose clauses",
        "Compression refits,\nprunes and refines them",
        "The composite\nis the integer model",
        "An FPGA core, or C,\ngives the same sums",
    ]
    for place, text in enumerate(stages):
        axes.text(place, 0, text, ha="center", va="center", bbox={"boxstyle": "round,pad=0.5", "fc": "#e3f2fd"})
        if place:
            axes.text(place - 0.49, 0, "→", ha="center", va="center", size=18)
    axes.set(xlim=(-0.5, len(stages) - 0.5), ylim=(-1, 1))
    axes.axis("off")


def main(data: str) -> None:
    model = Composite.load(DOCS.parent / "models" / "mnist-128.safetensors")
    enlarged = load_split(data, like=model).images[:1].repeat(4, axis=1).repeat(4, axis=2)
    frames = np.pad(enlarged, ((0, 0), (0, 0), (19, 19), (0, 0)), constant_values=90)
    image, edges = with_camera(model, "150x112:grey").capture.images(frames)[0], model.specialists[0]
    planes, answer = edges.view.planes(image[None])[0], model.predict(image[None])[0]
    legible = [j for j in fired(edges, image) if len(set(literals_of(edges.clauses, j).plane)) <= 6]
    clause = max(legible, key=lambda j: edges.weights[j, answer])

    figure = plt.figure(figsize=(10, 8.2), layout="constrained")
    panels = figure.subfigures(4, 1, height_ratios=[2.5, 2.1, 2.3, 1.1], hspace=0.04)
    draw_input(panels[0], frames[0], image, planes)
    draw_clause(panels[1], edges.clauses, clause, planes)
    draw_votes(panels[2], model, clause, image)
    draw_stages(panels[3])
    figure.savefig(DOCS / "images" / "concepts.png", dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
