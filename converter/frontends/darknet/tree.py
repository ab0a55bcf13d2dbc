"""YOLO9000's class tree: one softmax for each run of siblings."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ortops.converter.frontends.common.context import LayerContext
from ortops.converter.frontends.darknet.weights import companion
from ortops.converter.graph import Tensor, current, op
from ortops.converter.graph.shapes import cast, concat, flatten, pad, reduce, split
from ortops.errors import ConversionError


@dataclass(frozen=True)
class Tree:
    parents: Sequence[int]

    @classmethod
    def read(cls, name: str, layer: LayerContext, classes: int) -> "Tree":
        if (file := companion(layer, name, "tree")) is None:
            current().reserve(classes)
            return cls([-1] * classes)
        parents = []
        for index, line in enumerate(file.text().rstrip().split("\n")):
            parent = (line.split()[1:] or ["-1"])[0]
            if not parent.removeprefix("-").isdecimal() or not -1 <= int(parent) < index:
                raise ConversionError(
                    f"{file.name}:{index + 1}: expected a name, then -1 or an earlier line's index"
                )
            parents.append(int(parent))
        if len(parents) != classes:
            raise ConversionError(f"{file.name} lists {len(parents)} classes, not {classes}")
        layer.note(parents=parents)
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
        return self.along_paths(self.softmax(x))

    def along_paths(self, x: Tensor) -> Tensor:
        """Multiply along each path to the root, doubling the span in every round."""
        root = len(self.parents)
        above = np.array([*self.parents, -1]) % (root + 1)
        paths = pad(x, [0], [1], 1.0)
        while (above != root).any():
            paths, above = paths * op.Gather(paths, above, axis=-1), above[above]
        return op.Slice(paths, [0], [root], [-1])

    def one_class(self, head: Tensor, threshold: float, *, pjreddie: bool) -> Tensor:
        """Keep one score in each of a head's rows, as Darknet's detector does.

        AlexeyAB's takes the deepest class over 0.5, and scores it without the objectness.
        pjreddie's multiplies along the path once more, falls back to the best root, and scores it
        by the objectness alone.
        """
        box, objectness, scores = split(head, [4, 1, len(self.parents)], 2)
        chances = scores / op.Max(objectness, 1e-30)
        depth_order = np.arange(2, len(self.parents) + 2, dtype=np.float32)  # children come later
        ranks = cast((self.along_paths(chances) if pjreddie else chances) > 0.5) * depth_order
        if pjreddie:
            ranks = ranks + chances * (np.array(self.parents) < 0).astype(np.float32)
        chosen = cast(op.Equal(ranks, op.Max(reduce("Max", ranks, [2]), 1e-30)))
        scores = chosen * (objectness if pjreddie else chances) * cast(objectness > threshold)
        return concat([box, objectness, scores], 2)
