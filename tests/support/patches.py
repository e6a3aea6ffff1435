"""A patch's literals, spelled out one at a time."""

import numpy as np


def patch_literals(geometry, planes):
    """(patches, literals) for one image's planes."""
    rows, columns = geometry.patch_rows, geometry.patch_columns
    features = np.array(
        [
            [
                *(y > t for t in range(rows - 1)),
                *(x > t for t in range(columns - 1)),
                *planes[:, y : y + geometry.window_height, x : x + geometry.window_width].transpose(1, 2, 0).flat,
            ]
            for y in range(rows)
            for x in range(columns)
        ]
    )
    return np.concatenate([features, ~features], axis=1)
