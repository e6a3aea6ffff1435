"""A model that is small enough for every core, flow and netlist."""

import numpy as np

from clausewright import make_view
from support.models import composite_of, random_images, random_specialist


def streaming_case(images=6):
    rng, shape = np.random.default_rng(3), (4, 6, 1)
    specialist = random_specialist(rng, make_view("thermometer"), shape, (2, 3), clauses=10, shared=True)
    return composite_of(shape, specialist, bias=(1, -2, 3)), random_images(rng, images, shape)
