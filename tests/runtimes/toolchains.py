"""The toolchains that files are taken to. Each runs in a process of its own, which may crash.

`install.sh` puts them in the folder that ORTOPS_TOOLCHAINS names, by default .toolchains.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from nets import run

HERE = Path(__file__).parent
FOLDER = Path(os.getenv("ORTOPS_TOOLCHAINS", HERE.parents[1] / ".toolchains")).absolute()


class RefusedError(Exception):
    """The toolchain reported an error, or died."""


@dataclass
class Toolchain:
    loader: str  # a function of worker.py
    environment: str | None = "main"  # a folder of FOLDER; None is the tests' own environment
    tolerance: float = 1e-3
    runs: bool = True
    channels_last: bool = False  # it may give an output so
    _process = None

    @property
    def python(self):
        return FOLDER / self.environment / "bin/python" if self.environment else sys.executable

    @property
    def installed(self):
        return Path(self.python).exists()

    def results(self, model, *turns):
        """Run a model on several lists of inputs, in one session."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            onnx.save(model, folder / "model.onnx")
            (folder / "outputs.json").write_text(json.dumps([y.name for y in model.graph.output]))
            for turn, inputs in enumerate(turns):
                names = (x.name for x in model.graph.input)
                np.savez(folder / f"feeds-{turn}.npz", **dict(zip(names, inputs, strict=True)))
            self._ask(folder)
            return [list(np.load(folder / f"results-{n}.npz").values()) for n in range(len(turns))]

    def disagreement(self, model, *turns):
        """Return how far the outputs are from ONNX Runtime's, as a multiple of the tolerance."""
        worst = 0.0
        for inputs, outputs in zip(turns, self.results(model, *turns), strict=True):
            wanted = run(model, *inputs, stock=True) if self.runs else []
            for got, want in zip(outputs, wanted, strict=True):
                if want.shape[:2] == (1, 1) and want.shape[3:] == (7,):
                    error = _row_distance(got, want)
                else:
                    moves = self.channels_last and want.ndim > 2
                    orders = [want, np.moveaxis(want, 1, -1)] if moves else [want]
                    error = min(_distance(got, each) for each in orders)
                worst = max(worst, error / self.tolerance)
        return worst

    def _ask(self, folder):
        if self._process is None:
            self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
            self._process = subprocess.Popen(
                [self.python, HERE / "worker.py", self.loader],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                text=True,
                env={
                    **os.environ,
                    "NODE_PATH": str(FOLDER / "node_modules"),
                    "ORT_DISABLE_TELEMETRY": "1",
                },
            )
        self._log.seek(0)
        self._log.truncate()
        print(folder, file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if answer != "null\n":
            self._log.seek(0)
            log = self._log.read()
            if not answer:
                self.stop()
            raise RefusedError(f"{json.loads(answer) if answer else 'it crashed'}\n{log}")

    def stop(self):
        if self._process:
            self._process.communicate()
            self._log.close()
            self._process = None


IN_CI = {
    "tensorrt": Toolchain("tensorrt", runs=False),
    "web": Toolchain("web"),
    "ncnn": Toolchain("ncnn"),
    "mnn": Toolchain("mnn"),
    "tract": Toolchain("tract"),
    "opencv4": Toolchain("opencv", None),
    "opencv5": Toolchain("opencv"),
    "openvino": Toolchain("openvino", None),
}
BY_HAND = {
    "rknn": Toolchain("rknn", "rknn", tolerance=5e-2),  # its simulator computes in float16
    "litert": Toolchain("litert", "litert", channels_last=True),
}
TOOLCHAINS = IN_CI | BY_HAND


def within(names):
    """Run a test in each of these toolchains."""
    return pytest.mark.parametrize("toolchain", names.split(), indirect=True)


def _distance(got, want):
    """Return the worst difference, relative to each value plus the tensor's RMS."""
    # ncnn has no batch axis, and OpenCV 4 adds axes up to two.
    if np.squeeze(got).shape != np.squeeze(want).shape:
        return np.inf
    got, want = np.float64(got).ravel(), np.float64(want).ravel()
    scale = np.abs(want) + np.sqrt(np.mean(want**2)) + 1e-30
    return np.nan_to_num(np.abs(got - want) / scale, nan=np.inf).max()


def _row_distance(got, want):
    """Detections of nearly equal score may change places, so each is compared with its nearest."""
    if got.size != want.size:
        return np.inf
    gaps = np.abs(got.reshape(-1, 1, 7) - want.reshape(-1, 7)).max(2)
    return max(gaps.min(0).max(), gaps.min(1).max())
