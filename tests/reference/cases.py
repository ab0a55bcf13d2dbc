"""Read and write the reference cases. README.md gives their format."""

import json
import zlib
from pathlib import Path

import numpy as np
from nets import blob, darknet_weights, field

KEPT_VALUES = 2048
TOLERANCE = 5e-4
ROW_TOLERANCE = 1e-3


def generator(name):
    """RandomState, because NumPy promises that its numbers never change."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def seeded(name, shape, low, high):
    return np.asarray(generator(name).random_sample(shape) * (high - low) + low, np.float32)


def kept_values(name, tensor):
    """A large tensor is recorded at seeded places only."""
    values = np.ravel(tensor).astype(np.float32)
    if len(values) > KEPT_VALUES:
        return values[generator(name).randint(len(values), size=KEPT_VALUES)]
    return values


class Case:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.name = f"{self.folder.parent.name}/{self.folder.name}"
        self.is_caffe = self.folder.parent.name == "caffe"
        self.definition = self.folder / ("model.prototxt" if self.is_caffe else "model.cfg")
        self.spec = json.loads((self.folder / "case.json").read_text())

    def layers(self):
        """Return each entry of weights.json with its arrays."""
        return [
            (entry, [seeded(f"{entry['name']}/{i}", *b) for i, b in enumerate(entry["blobs"])])
            for entry in json.loads((self.folder / "weights.json").read_text())
        ]

    def weights(self):
        """Return the bytes of the weights file."""
        for stored in map(self.definition.with_suffix, [".caffemodel", ".weights", ".pt"]):
            if stored.exists():
                return stored.read_bytes()
        if not self.is_caffe:
            return darknet_weights(
                [v for _, arrays in self.layers() for a in arrays for v in a.flat],
                self.spec.get("version", (0, 2, 5)),
            )
        messages = [
            field(1, entry["name"].encode())
            + field(2, entry["type"].encode())
            + b"".join(field(7, blob(array)) for array in arrays)
            for entry, arrays in self.layers()
        ]
        return field(1, b"net") + b"".join(field(100, message) for message in messages)

    def inputs(self):
        return {
            entry["name"]: np.load(self.folder / entry["file"])[entry["name"]].astype(np.float32)
            if "file" in entry
            else seeded(**entry)
            for entry in self.spec["inputs"]
        }

    def entries(self, probes):
        """Return the descriptions of the recorded tensors, by name."""
        inner = self.spec.get("probes", []) if probes else []
        return {entry["name"]: entry for entry in inner + self.spec["outputs"]}

    def record(self, results):
        """Store what the reference computed for every output and probe, with the shapes."""
        for entry in self.spec.get("probes", []) + self.spec["outputs"]:
            entry["shape"] = list(np.shape(results[entry["name"]]))
        stored = {
            name: np.float32(results[name]) if "kind" in entry else kept_values(name, results[name])
            for name, entry in self.entries(probes=True).items()
        }
        np.savez_compressed(self.folder / "expected.npz", **stored)
        lines = [f' "{key}": {_entry_per_line(value)}' for key, value in self.spec.items()]
        (self.folder / "case.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    def check(self, name, got):
        entry, want = self.entries(probes=True)[name], np.load(self.folder / "expected.npz")[name]
        assert list(got.shape) == entry["shape"], name
        if entry.get("kind") == "rows":
            _check_rows(name, got.reshape(-1, got.shape[-1]), want.reshape(-1, got.shape[-1]))
        else:
            floor = TOLERANCE * np.sqrt(np.mean(np.square(want, dtype=np.float64)))
            np.testing.assert_allclose(kept_values(name, got), want, TOLERANCE, floor, False, name)


def _entry_per_line(value):
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(f"  {json.dumps(entry)}" for entry in value) + "\n ]"
    return json.dumps(value)


def _check_rows(name, got, want):
    """Detections of nearly equal score may change places."""
    same = np.isclose(got[:, None], want, ROW_TOLERANCE, ROW_TOLERANCE).all(-1)
    assert same.any(1).all(), f"{name} has rows that were not recorded: {got[~same.any(1)]}"
    assert same.any(0).all(), f"{name} lacks the rows {want[~same.any(0)]}"
    if want.shape[1] == 7:  # in the order of image, label and falling score
        np.testing.assert_allclose(got[:, :3], want[:, :3], atol=ROW_TOLERANCE, err_msg=name)


CASES = [Case(path.parent) for path in sorted(Path(__file__).parent.glob("*/*/case.json"))]
