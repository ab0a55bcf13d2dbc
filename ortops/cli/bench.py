"""`ortops bench`."""

from __future__ import annotations

import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ortops
from ortops.cli import options, terminal

if TYPE_CHECKING:
    import onnx

    from ortops.converter import Array

_FEWEST_RUNS = 3
_MOST_PROFILED_RUNS = 20


@click.command()
@click.argument("model", type=options.FILE)
@click.argument("weights", type=options.FILE, required=False)
@click.option(
    "--tune",
    type=click.Choice(["cpu", "gpu", "none"]),
    help="For a legacy model.  [default: for the device, as in `ortops run`]",
)
@click.option("--threads", type=click.IntRange(1, 1024), help="[default: one for each core]")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600),
    default=2.0,
    show_default=True,
    help="How long to keep running the model.",
)
@click.option(
    "--top", type=click.IntRange(0), default=10, show_default=True, help="Layers to list."
)
@options.device("cpu")
@options.half
@options.as_json
@options.backend
@options.legacy
def bench(
    model: Path,
    weights: Path | None,
    tune: str | None,
    threads: int | None,
    seconds: float,
    top: int,
    device: str,
    as_json: bool,
    backend: Any,
    input_shapes: Any,
    **keywords: Any,
) -> None:
    """Time a converted file or a legacy model on noise, and list its slowest layers."""
    from ortops.running.devices import choose_device
    from ortops.session import internal_options

    def open_session(profile: Path | None = None) -> Any:
        settings = internal_options(threads or 0, model.parent)
        settings.enable_profiling, settings.profile_file_prefix = bool(profile), str(profile)
        if place.kind == "cpu":
            return ortops.InferenceSession(proto, settings, backend=backend, tune=tune != "none")
        if place.kind != "cuda" or tune == "none" or backend != "auto":
            return place.open(proto, settings, backend)
        from ortops.running.cuda.recording import Replay

        return Replay(proto, place, _symbol_sizes(proto, feeds))

    with terminal.progress(), tempfile.TemporaryDirectory() as scratch:
        place = choose_device(device)
        usual = {"cpu": "cpu", "cuda": "gpu"}.get(place.kind) if backend == "auto" else None
        proto, input_shapes = _prepared(model, weights, tune, usual, input_shapes, **keywords)
        stored = {tensor.name for tensor in proto.graph.initializer}
        feeds = _noise(
            proto, [x.name for x in proto.graph.input if x.name not in stored], input_shapes
        )
        start = time.perf_counter()
        session = open_session()
        opening = (time.perf_counter() - start) * 1e3
        first, *times = _time(lambda: session.run(None, feeds), seconds)
        session = None  # one at a time is enough memory
        layers = []
        # A GPU's profile shows launches, not work. Profiling slows each node, so it has a session.
        if top and place.kind == "cpu":
            session = open_session(Path(scratch, "profile"))
            for _ in range(min(len(times), _MOST_PROFILED_RUNS)):
                session.run(None, feeds)
            events = json.loads(Path(session.end_profiling()).read_bytes())
            layers = _by_layer(proto, _kernel_times(events, statistics.median(times)))
    latency = {"median": statistics.median(times), "min": min(times), "max": max(times)}
    report: dict[str, Any] = {
        "inputs": {name: list(x.shape) for name, x in feeds.items()},
        "device": str(place),
        "threads": threads,
        "runs": len(times),
        "open_ms": opening,
        "first_run_ms": first,
        "latency_ms": latency,
        "layers": layers[:top],
    }
    (terminal.say_json if as_json else _print)(report)


def _prepared(
    path: Path,
    weights: Path | None,
    tune: Any,
    usual: Any,
    shapes: Any,
    precision: Any,
    **keywords: Any,
) -> tuple[onnx.ModelProto, Any]:
    """Return the model to time, and the input shapes that it does not hold yet."""
    from ortops.cli.models import is_legacy, load_converted
    from ortops.converter import Options, finish, reopen

    if weights or is_legacy([path]):
        keywords |= {"tune": None if tune == "none" else tune or usual, "precision": precision}
        return ortops.convert(path, weights, input_shapes=shapes, **keywords), None
    if tune or precision != "float32":
        raise click.UsageError("--tune and --precision apply to legacy models only")
    proto = load_converted(path, **keywords)
    if usual == "gpu" and not any(tensor.data_location for tensor in proto.graph.initializer):
        proto = finish(reopen(proto), Options.of(tune="gpu"))
    return proto, shapes


def _symbol_sizes(proto: onnx.ModelProto, feeds: dict[str, Array]) -> dict[str, int]:
    return {
        dim.dim_param: size
        for x in proto.graph.input
        if x.name in feeds
        for dim, size in zip(x.type.tensor_type.shape.dim, feeds[x.name].shape, strict=True)
        if dim.dim_param
    }


def _print(report: dict[str, Any]) -> None:
    if report["device"] != "cpu":
        terminal.say(f"device: {report['device']}")
    for name, sizes in report["inputs"].items():
        terminal.say(f"input: {name} {terminal.shape(sizes)}")
    terminal.say(
        "start: {open_ms:.1f} ms, then a first run of {first_run_ms:.2f} ms".format(**report)
    )
    latency = "latency: {median:.2f} ms, the median of {runs} runs from {min:.2f} to {max:.2f}"
    terminal.say(latency.format(runs=report["runs"], **report["latency_ms"]))
    rows = [
        (row["name"], f"{row['ms']:.3f}", f"{row['share']:.1%}", " ".join(row["operators"]))
        for row in report["layers"]
    ]
    if rows:
        terminal.table(("layer", "ms", "share", "operators"), rows, ("ms", "share"))


def _time(run: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    stop = time.perf_counter() + seconds
    while (start := time.perf_counter()) < stop or len(times) <= _FEWEST_RUNS:
        run()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def _noise(proto: onnx.ModelProto, names: list[str], shapes: Any) -> dict[str, Array]:
    """Make seeded inputs. A map gets the range that a picture would have."""
    import onnx

    from ortops.core.metadata import Metadata
    from ortops.core.samples import seeded_input

    shapes = {names[0]: shapes} if isinstance(shapes, list) and names else shapes or {}
    if unknown := shapes.keys() - set(names):
        raise ValueError(f"the model has no input {min(unknown)!r}; it has {names}")
    settings = Metadata.of(proto).preprocess
    feeds = {}
    for x in (x for x in proto.graph.input if x.name in names):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
        own = shapes.get(x.name) or [d.dim_value or None for d in x.type.tensor_type.shape.dim]
        feeds[x.name] = seeded_input(own, dtype, settings)
    return feeds


def _kernel_times(events: list[dict[str, Any]], latency: float) -> dict[tuple[str, str], float]:
    """Return each kernel's median time by name and operator, less what the profiler adds to it."""
    durations = defaultdict(list)
    for event in events:
        if event["name"].endswith("_kernel_time"):
            name = event["name"].removesuffix("_kernel_time")
            durations[name, event["args"]["op_name"]].append(event["dur"] / 1e3)
    times = {kernel: statistics.median(values) for kernel, values in durations.items()}
    excess = max(0, sum(times.values()) - latency) / (len(times) or 1)
    added = min([excess, *times.values()])
    return {kernel: took - added for kernel, took in times.items()}


def _by_layer(proto: onnx.ModelProto, times: dict[tuple[str, str], float]) -> list[dict[str, Any]]:
    owners = dict(_owners(proto))
    layers: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for (name, operator), took in times.items():
        # ONNX Runtime names a fused kernel after a node or a value, and adds to that name.
        text = name.removeprefix("fused ")
        owner = next(
            (owners[text[:n]] for n in range(len(text), 0, -1) if text[:n] in owners), None
        )
        other = "(layout changes)" if operator.startswith("Reorder") else "(other)"
        layers[owner or other][operator] += took
    total = sum(sum(parts.values()) for parts in layers.values()) or 1
    rows: list[dict[str, Any]] = [
        {
            "name": name,
            "ms": sum(parts.values()),
            "share": sum(parts.values()) / total,
            "operators": sorted(parts, key=parts.__getitem__, reverse=True)[:3],
        }
        for name, parts in layers.items()
    ]
    return sorted(rows, key=lambda row: -row["ms"])


def _owners(proto: onnx.ModelProto) -> Iterator[tuple[str, str]]:
    """Pair node and value names with a layer. An activation's value is its convolution's."""
    convolved: dict[str, str] = {}
    for node in proto.graph.node:
        layer = next((p.value for p in node.metadata_props if p.key == "ortops.layer"), None)
        layer = layer or node.name.rpartition("/")[0] or node.name or node.op_type
        yield from ((node.name, layer), (f"{layer}/", layer))  # the session may add nodes
        if node.op_type == "Conv":
            convolved[node.output[0]] = layer
        elif node.op_type in ("Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh"):
            layer = convolved.get(node.input[0], layer)
        yield from ((name, layer) for name in node.output)
