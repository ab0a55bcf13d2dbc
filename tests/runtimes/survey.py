"""Take many models through the toolchains, and count where they agree with ONNX Runtime.

python tests/runtimes/survey.py 'caffe/pool-*'                   # the reference cases
python tests/runtimes/survey.py --corpus FOLDER -t rknn -t litert
"""

import argparse
import fnmatch
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from reference.cases import CASES
from runtimes.toolchains import IN_CI, TOOLCHAINS, RefusedError

import ortops
from ortops.core.metadata import Metadata

FORMS = {
    "plain": {},  # for all but detectors
    "boxes": {"layout": "boxes"},
    "raw": {"layout": "raw"},
    "fixed": {"max_detections": 20},
    "table": {"nms": True},
}
ZOO = """
    caffe/zoo-googlenet caffe/zoo-inception-v3 caffe/zoo-mobilenet-ssd caffe/zoo-pelee
    caffe/zoo-res10-face-ssd caffe/zoo-shufflenet-v2 caffe/zoo-squeezenet-1.1 caffe/zoo-cifar10-full
    darknet/zoo-efficientnet-b0 darknet/zoo-enet-coco darknet/zoo-resnet18 darknet/zoo-yolov2-voc
    darknet/zoo-yolov3-tiny-prn darknet/zoo-yolov4-tiny darknet/zoo-yolov7-tiny
"""


def files(case, weights, forms, opset):
    """Yield each form of the case that it has, with its inputs."""
    inputs = case.inputs()
    if case not in CASES and len(inputs) == 1:
        inputs = {name: x[:1] if x.ndim == 4 else x for name, x in inputs.items()}  # for ncnn
    sized = list(inputs) if case.name.startswith("caffe") else list(inputs)[:1]  # not its states
    options = {"input_shapes": {name: inputs[name].shape for name in sized}}
    options |= case.spec.get("options", {}) | {"target": "standard", "opset": opset}
    plain = ortops.convert(case.definition, weights, **options | {"opset": max(opset, 13)})
    is_detector = Metadata.of(plain).task == "detection"
    for form in forms:
        # Generated weights give scores so close that rounding decides which boxes survive.
        if is_detector == (form == "plain") or (form in ("fixed", "table") and "zoo-" in case.name):
            continue
        try:
            model = ortops.convert(case.definition, weights, **options | FORMS[form])
        except ortops.ConversionError as error:
            print(f"{case.name} has no form {form!r}: {error}")
        else:
            yield form, model, [inputs[x.name] for x in model.graph.input]


def verdict(name, model, inputs, verbose):
    toolchain = TOOLCHAINS[name]
    try:
        excess = toolchain.disagreement(model, inputs)
    except RefusedError as error:
        if verbose:
            print(error, file=sys.stderr)
        return "refused"
    if excess > 1 and verbose:
        print(f"{name} is off by {excess * toolchain.tolerance:.2g}", file=sys.stderr)
    return "differs" if excess > 1 else "agrees" if toolchain.runs else "builds"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="by default all, or 30 of a corpus")
    parser.add_argument("--corpus", type=Path, help="a folder of cases, with its cases.py")
    parser.add_argument("-t", "--toolchain", action="append", choices=TOOLCHAINS)
    parser.add_argument("-f", "--form", action="append", choices=FORMS)
    parser.add_argument("--opset", type=int, default=18)
    parser.add_argument("-v", "--verbose", action="store_true", help="say what went wrong")
    given = parser.parse_args()
    warnings.simplefilter("ignore", ortops.ConversionWarning)
    cases, patterns, names = CASES, ["*"], given.toolchain or list(IN_CI)
    if given.corpus:
        sys.path.insert(0, str(given.corpus))
        cases, patterns = __import__("cases").find_cases(), ["*/trained-*", *ZOO.split()]
    counts = Counter()
    for case in cases:
        if not any(fnmatch.fnmatch(case.name, pattern) for pattern in given.patterns or patterns):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            weights = case.weights(Path(scratch)) if given.corpus else case.weights()
            for form, *file in files(case, weights, given.form or FORMS, given.opset):
                found = {name: verdict(name, *file, given.verbose) for name in names}
                counts.update((name, form, word) for name, word in found.items())
                faults = [f"{n} {w}" for n, w in found.items() if w in ("refused", "differs")]
                print(f"{case.name:<36}{form:<7}{', '.join(faults) or 'ok'}", flush=True)
    for name in names:
        TOOLCHAINS[name].stop()
        tally = (f"{f} {w} {n}" for (t, f, w), n in sorted(counts.items()) if t == name)
        print(f"{name:<10}{', '.join(tally)}")
    return any(word == "differs" for *_, word in counts)


if __name__ == "__main__":
    sys.exit(main())
