"""Mutate the sample models. Run as a script, it fuzzes one reader: mutations.py caffe 600."""

import itertools
import random
import re
import sys
import time
import warnings

import onnx
from nets import SSD, YOLO

import ortops
from ortops.converter import caffe_layer, darknet_layer
from ortops.converter.frontends.caffe.definition import own_blocks
from ortops.converter.frontends.common.parameters import keywords

NUMBERS = [
    *b"0 1 2 3 -1 -2 4 7 16 0.5 1e30 99999 2147483647 -2147483649 nan inf true".split(),
    b"9" * 30,
]
JUNK = [*(bytes([byte]) for byte in b"{}[]<>:#;,=\"'\\\n\0\xff"), b"top", b"layers", b"MAX"]


def fields_of(rule):
    names = keywords(rule.function)
    return list(keywords(names["fields"].annotation) if "fields" in names else names)


def new_layer(framework, text, rng):
    """A layer of any registered type with some of its fields, put among the others."""
    registry = caffe_layer if framework == "caffe" else darknet_layer
    kind = rng.choice(list(registry))
    keys = fields_of(registry[kind])
    values = {
        k: rng.choice(NUMBERS[: rng.choice([5, 9, 99])]).decode()
        for k in keys
        if rng.random() < 0.4
    }
    if framework == "darknet":
        at = rng.choice([m.start() for m in re.finditer(rb"\[|\Z", text)])
        values |= {rng.choice(["from", "layers"]): rng.randint(-4, 4)}
        added = f"\n[{kind}]\n" + "".join(f"{key}={value}\n" for key, value in values.items())
        return text[:at] + added.encode() + text[at:]
    tops = re.findall(rb'top: "\w*"', text) or [b'top: "data"']
    bottoms = b" ".join(
        b"bottom" + rng.choice(tops)[3:] for _ in range(rng.choice([1, 1, 1, 2, 3]))
    )
    body = " ".join(f"{key}: {value}" for key, value in values.items())
    own = f'type: "{kind}" top: "n{len(text)}" {own_blocks(registry[kind])[0]} {{ {body} }}'
    return text + b'\nlayer { name: "new" %s %s }' % (bottoms, own.encode())


def mutate(framework, text, weights, rng):
    choice, at = rng.random(), rng.randrange(len(text) + 1)
    lines = text.split(b"\n")
    if choice < 0.3 and (numbers := list(re.finditer(rb"(?<=[=:, ])-?[\d.]+", text))):
        match = rng.choice(numbers)
        text = text[: match.start()] + rng.choice(NUMBERS) + text[match.end() :]
    elif choice < 0.65:
        text = new_layer(framework, text, rng)
    elif choice < 0.75:
        line = lines.pop(rng.randrange(len(lines)))
        for _ in range(rng.randrange(3)):
            lines.insert(rng.randrange(len(lines) + 1), line)
        text = b"\n".join(lines)
    elif choice < 0.85:
        text = text[:at] + rng.choice(JUNK) + text[at + rng.choice([0, 1, 9, 999]) :]
    else:
        at = rng.randrange(min(len(weights), rng.choice([24, 99, 3000, 10**9])) + 1)
        weights = (
            weights[:at]
            + rng.randbytes(rng.choice([1, 4]))
            + weights[at + rng.choice([1, 4, 10**9]) :]
        )
    return text, weights


def trial(framework, seed):
    """Return whether the mutant converted. Anything but a valid model or a refusal raises."""
    rng = random.Random(seed)
    files = [path.read_bytes() for path in (SSD if framework == "caffe" else YOLO)]
    for _ in range(rng.choice([1, 1, 2, 4])):
        files = mutate(framework, *files, rng)
    options = rng.choice([{}, {}, {"input_shapes": ["N", 3, "H", "W"]}, {"target": "standard"}])
    try:
        with warnings.catch_warnings(action="ignore", category=ortops.ConversionWarning):
            model = ortops.convert(*files, **options)
    except ortops.ConversionError:
        return False
    onnx.checker.check_model(model, full_check=True)
    return True


def main(framework, seconds, first_seed=0):
    end, outcomes = time.process_time() + float(seconds), []
    for seed in itertools.count(int(first_seed)):
        if time.process_time() > end:
            break
        try:
            outcomes.append(trial(framework, seed))
        except Exception as error:
            print(f"seed {seed}: {error!r:.300}")
            outcomes.append(None)
    print(
        {
            name: outcomes.count(key)
            for key, name in [(True, "models"), (False, "refusals"), (None, "faults")]
        }
    )
    return None in outcomes


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
