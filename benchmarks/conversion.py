"""Time `ortops convert` as a whole process: on long nets, past each limit, and on given files.

python benchmarks/conversion.py [DEFINITION WEIGHTS]
"""

import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

INPUT = 'input: "x0" input_shape { dim: [1, 8, 16, 16] }\n'
NET = "[net]\nchannels=8\nheight=16\nwidth=16\n"
CONVOLUTION = "[convolutional]\nbatch_normalize=1\nfilters=8\nactivation=leaky\n"


def caffe_chain(layers: int) -> str:
    filler = 'weight_filler { type: "constant" value: 0.1 }'
    kinds = [
        f'type: "Convolution" convolution_param {{ num_output: 8 kernel_size: 1 {filler} }}',
        'type: "ReLU"',
    ]
    return INPUT + "".join(
        f'layer {{ name: "l{i}" bottom: "x{i}" top: "x{i + 1}" {kinds[i % 2]} }}\n'
        for i in range(layers)
    )


def darknet_weights(layers: int) -> bytes:
    return struct.pack("<iiiq", 0, 2, 5, 0) + struct.pack("<f", 0.1) * 96 * layers


def measure(title: str, *arguments: str | Path, status: int = 0, runs: int = 1) -> float:
    """Print the best wall time and the peak memory, and return that memory in bytes."""
    times, peak = [], 0
    for _ in range(runs):
        start = time.perf_counter()
        command = [sys.executable, "-m", "ortops", *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, code, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - start)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if os.waitstatus_to_exitcode(code) != status:
            sys.exit(f"{title}: expected exit status {status}")
    print(f"{title:<40}{min(times):6.2f} s{peak / 1e6:6.0f} MB", flush=True)
    return peak


def main(folder: Path) -> None:
    output = ["-o", str(folder / "out.onnx")]

    def written(title: str, text: str, weights: bytes = b"", status: int = 0) -> None:
        files = {folder / "definition": text.encode(), folder / "weights": weights}
        paths = [path for path, content in files.items() if path.write_bytes(content)]
        measure(title, "convert", *paths, *output, status=status)

    measure("--help", "--help", runs=5)
    if len(sys.argv) == 3:
        peak = measure(Path(sys.argv[1]).name, "convert", *sys.argv[1:], *output, runs=5)
        print(f"  peak memory is {peak / os.path.getsize(sys.argv[2]):.2f} times the weights")
    for layers in (10, 1_000, 10_000):
        written(f"Caffe, {layers:,} layers", caffe_chain(layers))
        written(f"Darknet, {layers:,} layers", NET + CONVOLUTION * layers, darknet_weights(layers))
    dummy = 'type: "DummyData" top: "y" dummy_data_param { shape { dim: [99999, 99999] } }'
    refused = {
        "definition size": caffe_chain(100_000),
        "nesting, after 8 MB of layers": caffe_chain(49_000) + "a { " * 99,
        "layer count": INPUT + 'layer { type: "ReLU" bottom: "x0" top: "x0" }\n' * 50_001,
        "constant size": f"{INPUT} layer {{ {dummy} }}",
    }
    for title, text in refused.items():
        written(f"refusal: {title}", text, status=1)
    billions = NET + "[convolutional]\nfilters=100000\n" * 2
    written("refusal: ten billion weights", billions, darknet_weights(1), status=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
