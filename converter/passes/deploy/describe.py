"""Work out what a lowered net is for."""

import math

from ortops.converter.frontends.common.lowering import Lowering
from ortops.converter.frontends.darknet.net import HEADS
from ortops.core.metadata import Metadata


def describe(lowering: Lowering) -> Metadata:
    net, metadata = lowering.net, Metadata(**lowering.facts)
    for name, blob in lowering.outputs.items():
        kind, x = blob.producer.type if blob.producer else "", lowering.tensors[blob]
        if kind in HEADS and x.rank == 3:
            metadata.heads.append(name)
            metadata.classes = x.fixed(2) - 5
        elif "DetectionOutput" in kind and x.sizes == (1, 1, None, 7):
            metadata.detections.append(name)
    sizes = lowering.tensors[next(iter(lowering.outputs.values()))].sizes
    if metadata.heads or metadata.detections:
        metadata.task = "detection"
    elif (
        len(lowering.outputs) == 1 and len(sizes) > 1 and math.prod(s or 0 for s in sizes[2:]) == 1
    ):
        metadata.task, metadata.classes = "classification", sizes[1]
    metadata.framework = net.framework
    metadata.preprocess = dict(net.preprocess)
    declared = next((shape for shape in net.declared.values() if len(shape) == 4), None)
    if declared and all(isinstance(size, int) and size > 1 for size in declared[2:]):
        metadata.preprocess["size"] = declared[2:]
    return metadata
