"""YOLO9000's class tree: one softmax for each run of siblings."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ortops.converter.frontends.common.definition import Definition
from ortops.converter.graph import Tensor, op
from ortops.converter.graph.shapes import concat, flatten, pad
from ortops.errors import ConversionError


@dataclass(frozen=True)
class Tree:
    parents: list[int]

    @classmethod
    def read(cls, name: str, cfg: Definition, classes: int) -> "Tree":
        file, parents = cfg.side_file(name, "tree"), []
        for index, line in enumerate(file.text().rstrip().split("\n")):
            parent = (line.split()[1:] or ["-1"])[0]
            if not parent.removeprefix("-").isdecimal() or not -1 <= int(parent) < index:
                raise ConversionError(
                    f"{file.name}:{index + 1}: expected a name, then -1 or an earlier line's index"
                )
            parents.append(int(parent))
        if len(parents) != classes:
            raise ConversionError(f"{file.name} lists {len(parents)} classes, not {classes}")
        return cls(parents)

    def softmax(self, x: Tensor) -> Tensor:
        """Normalise siblings along the last axis; runs of equal length go together."""
        runs = defaultdict(list)
        for _, members in itertools.groupby(range(len(self.parents)), self.parents.__getitem__):
            run = list(members)
            runs[len(run)].append(run)
        tables = [np.array(table) for table in runs.values()]
        parts = [flatten(op.Softmax(op.Gather(x, t, axis=-1)), x.rank - 1) for t in tables]
        order = np.argsort(np.concatenate([table.ravel() for table in tables]))
        return op.Gather(concat(parts, -1), order, axis=-1)

    def probabilities(self, x: Tensor) -> Tensor:
        """Multiply along each path to the root, doubling the span in every round."""
        root = len(self.parents)
        above = np.array([*self.parents, -1]) % (root + 1)
        paths = pad(self.softmax(x), [0], [1], 1.0)
        while (above != root).any():
            paths, above = paths * op.Gather(paths, above, axis=-1), above[above]
        return op.Slice(paths, [0], [root], [-1])
