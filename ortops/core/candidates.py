"""The table in which a GPU hands over a detector's best candidates, already suppressed.

It is [pictures, 8, candidates], best first: four corners, the score, the class, and whether the
candidate survives after the last round of suppression and after the round before.
"""

from typing import Any

import numpy as np
import numpy.typing as npt

TABLE, BOXES, SCORES = "candidates", "boxes", "scores"
EXACT = "exact"  # the stage that needs no table
TABLES = ((128, 5), (256, 8), (512, 12), (1024, 32))  # candidates, and rounds of suppression


def stage_name(level: int) -> str:
    return f"table-{level}"


def read_table(
    table: npt.NDArray[Any], threshold: float, most: int | None
) -> list[npt.NDArray[Any] | None]:
    """Return each picture's best `most` rows of corners, score and class.

    None means that the table was too short, or the rounds too few, to be sure of them.
    """
    passing = table[:, 4] > threshold
    unsettled = (passing & (table[:, 6] != table[:, 7])).any(axis=1).tolist()
    kept = passing & (table[:, 6] > 0) & np.isfinite(table[:, :4]).all(axis=1)
    found: list[npt.NDArray[Any] | None] = []
    for index, is_full in enumerate(passing[:, -1].tolist()):
        rows = table[index, :6].compress(kept[index], axis=1).T[:most]
        found.append(None if unsettled[index] or (is_full and len(rows) != most) else rows)
    return found
