"""Run files in another toolchain: worker.py TOOLCHAIN. Needs only NumPy and that toolchain.

Each line of the standard input names a folder that holds model.onnx, outputs.json and feeds-N.npz.
The folder gets results-N.npz, and the answer is one line of JSON: null, or the toolchain's error.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

MODEL = "model.onnx"


def opencv(feeds, outputs):
    import cv2

    net = cv2.dnn.readNetFromONNX(MODEL)

    def run(feeds):
        for name, x in feeds.items():
            net.setInput(x, name)
        return net.forward(outputs)

    return run


def openvino(feeds, outputs):
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO may send usage data
    import openvino as ov

    model = ov.Core().compile_model(MODEL, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda feeds: list(map(model(feeds).__getitem__, outputs))


def tensorrt(feeds, outputs):
    """Build an engine for an Ampere GPU, which needs none. Running it would."""
    import tensorrt_rtx as trt

    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(MODEL):
        raise RuntimeError(parser.get_error(0).desc())
    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM86, 0)
    profile = builder.create_optimization_profile()
    for name, x in feeds.items():
        profile.set_shape(name, x.shape, x.shape, x.shape)
    config.add_optimization_profile(profile)
    if builder.build_serialized_network(network, config) is None:
        raise RuntimeError("the engine was not built")
    return lambda feeds: []


def web(feeds, outputs):
    def run(feeds):
        inputs = [{"name": n, "type": x.dtype.name, "dims": x.shape} for n, x in feeds.items()]
        for index, x in enumerate(feeds.values()):
            x.tofile(f"input-{index}")
        script = Path(__file__).with_name("web.cjs")
        shapes = _call("node", script, MODEL, json.dumps(inputs), json.dumps(outputs))
        return [
            np.fromfile(f"output-{index}", np.float32).reshape(shape)
            for index, shape in enumerate(json.loads(shapes))
        ]

    return run


def ncnn(feeds, outputs):
    from importlib.util import find_spec

    import ncnn

    pnnx = Path(find_spec("pnnx").origin).with_name("pnnx")  # importing its package needs torch
    shapes = ",".join(str(list(x.shape)).replace(" ", "") for x in feeds.values())
    _call(pnnx, MODEL, f"inputshape={shapes}", "fp16=0")
    net = ncnn.Net()
    for half in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{half}", False)
    if net.load_param("model.ncnn.param") or net.load_model("model.ncnn.bin"):
        raise RuntimeError("ncnn does not load what pnnx wrote")

    def run(feeds):
        extractor = net.create_extractor()
        for index, x in enumerate(feeds.values()):  # ncnn's tensors have no batch axis
            [picture] = np.ascontiguousarray(x)
            extractor.input(f"in{index}", ncnn.Mat(picture).clone())
        results = [extractor.extract(f"out{index}") for index in range(len(outputs))]
        if any(failed for failed, _ in results):
            raise RuntimeError("ncnn does not compute an output")
        return [np.array(y) for _, y in results]

    return run


def mnn(feeds, outputs):
    sys.modules["MNN.tools"] = None  # its converter's wrapper installs an SDK and uploads logs
    import _tools
    import MNN

    _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", MODEL, "--MNNModel", "model.mnn"])
    if not Path("model.mnn").exists():
        raise RuntimeError("the model was not converted")
    expr = MNN.expr
    runtime = MNN.nn.create_runtime_manager(({"backend": 0, "precision": "high", "numThread": 1},))
    runtime.set_hint(3, 0)  # Winograd's memory level: its large tiles move a result by 2e-3
    module = MNN.nn.load_module_from_file(
        "model.mnn", list(feeds), outputs, runtime_manager=runtime
    )

    def run(feeds):
        kinds = {"float32": expr.float, "uint8": expr.uint8}
        inputs = [expr.const(x, x.shape, expr.NCHW, kinds[x.dtype.name]) for x in feeds.values()]
        results = [expr.convert(y, expr.NCHW) for y in module.forward(inputs)]
        if len(results) != len(outputs):
            raise RuntimeError("the model does not run")
        return [np.array(y.read()) for y in results]

    return run


def tract(feeds, outputs):
    import tract

    model = tract.onnx().load(MODEL).into_model().into_runnable()
    return lambda feeds: [y.to_numpy() for y in model.run(list(feeds.values()))]


def rknn(feeds, outputs):
    """Compile for an RK3588, and run its simulator, which computes in float16."""
    from rknn.api import RKNN

    toolkit = RKNN()
    # That rule takes two Gathers from one table for the same, whatever their computed indices.
    toolkit.config(target_platform="rk3588", disable_rules=["remove_parallel_gather"])
    if (
        toolkit.load_onnx(MODEL)
        or toolkit.build(do_quantization=False)
        or toolkit.init_runtime(target=None)
    ):
        raise RuntimeError("the model was not built")
    return lambda feeds: toolkit.inference(list(feeds.values()), data_format=["nchw"] * len(feeds))


def litert(feeds, outputs):
    import onnx2tf
    from ai_edge_litert.interpreter import Interpreter

    # It fetches these pictures unless it finds them. It only uses them to check its own layouts.
    pictures = np.random.default_rng(0).random((20, 128, 128, 3), np.float32)
    np.save("calibration_image_sample_data_20x128x128x3_float32.npy", pictures)
    onnx2tf.convert(MODEL, output_folder_path="litert", output_signaturedefs=True, non_verbose=True)
    model = Interpreter("litert/model_float32.tflite")
    model.allocate_tensors()

    def run(feeds):
        nhwc = {name: np.moveaxis(x, 1, -1) if x.ndim == 4 else x for name, x in feeds.items()}
        if model.get_signature_list():
            return list(map(model.get_signature_runner()(**nhwc).__getitem__, outputs))
        # Some nets get no signature. Their tensors then keep the file's order.
        for entry, x in zip(model.get_input_details(), nhwc.values(), strict=True):
            model.set_tensor(entry["index"], x)
        model.invoke()
        return [model.get_tensor(entry["index"]) for entry in model.get_output_details()]

    return run


def _call(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def serve(load, answers):
    for line in sys.stdin:
        os.chdir(line.rstrip("\n"))
        turns = [dict(np.load(path)) for path in sorted(Path().glob("feeds-*.npz"))]
        try:
            run = load(turns[0], json.loads(Path("outputs.json").read_text()))
            for turn, feeds in enumerate(turns):
                np.savez(f"results-{turn}.npz", *run(feeds))
            failure = None
        except ImportError:
            raise
        except Exception as error:  # each toolchain has its own kinds
            failure = str(error)
        sys.stdout.flush()
        print(json.dumps(failure), file=answers, flush=True)


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # toolchains print freely
        serve(globals()[sys.argv[1]], answers)
