"""What the converter and the CUDA engine agree on: the stages of a model, and their tensors.

pack      on the CPU: lays pictures end to end
frame     on the CPU: from a picture's size to where a letterbox or a crop puts it
prepare   from pictures of any size to the net's input
net       fixed in all sizes but the batch. A detector's ends in boxes and scores
table-N   from those to a table of the best candidates, already suppressed
exact     on the CPU: from those to detections, where no table is long enough
"""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

PACK, FRAME, PREPARE, NET, EXACT = "pack", "frame", "prepare", "net", "exact"
BOXES, SCORES, TABLE = "boxes", "scores", "candidates"
TABLES = ((128, 5), (256, 8), (512, 12), (1024, 32))  # candidates, and rounds of suppression


def table_stage(level: int) -> str:
    return f"table-{level}"


def read_table(table: npt.NDArray[Any], most: int | None) -> npt.NDArray[Any] | None:
    """Return a picture's best `most` rows of corners, score and class, or None if in doubt.

    `most` must be the `keep_top_k` that the table was built for.
    A table is [8, candidates], best first: those six, with a score of 0 for what fails, and
    whether the candidate survives after the last round of suppression and after the one before.
    """
    count = np.count_nonzero(table[4])
    kept = table[6, :count]
    if kept.tobytes() != table[7, :count].tobytes():
        return None
    rows = table[:6].take(kept.nonzero()[0][:most], axis=1).T
    if count == table.shape[1] and len(rows) != most:
        return None
    return rows if math.isfinite(rows.sum()) else rows[np.isfinite(rows).all(axis=1)]
