"""`ortops convert`."""

from __future__ import annotations

import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ortops
from ortops.cli import options, terminal

if TYPE_CHECKING:
    import onnx


@click.command()
@click.argument("definition", type=options.FILE)
@click.argument("weights", type=options.FILE, required=False)
@click.option("-o", "--output", type=options.FILE, required=True, help="The .onnx file to write.")
@options.legacy
@click.option(
    "--target",
    type=click.Choice(["onnxruntime", "standard"]),
    default="onnxruntime",
    show_default=True,
    help="'standard' inlines the custom ops, for other runtimes.",
)
@click.option(
    "--tune",
    type=click.Choice(["cpu", "gpu"]),
    help="Rewrite for ONNX Runtime's CPU or CUDA provider.",
)
@click.option(
    "--precision",
    type=click.Choice(["float32", "float16", "int8"]),
    default="float32",
    show_default=True,
)
@click.option("--calibration", type=options.FILE, help="A folder of typical pictures, for int8.")
@click.option("--opset", type=int, default=18, show_default=True)
@click.option("--nms", is_flag=True, help="Darknet: give detections in place of the heads.")
@options.thresholds
@click.option(
    "--layout",
    type=click.Choice(["raw", "boxes", "deepstream", "ultralytics"]),
    help="A detector's outputs, without suppression.",
)
@click.option("--max-detections", type=int, help="This many rows a picture, with every size fixed.")
@click.option(
    "--preprocess/--no-preprocess",
    default=None,
    help="Take a uint8 picture of any size. The options below imply it; "
    "with --no-preprocess they are only recorded.",
)
@options.preprocessing
@click.option(
    "--picture",
    type=click.Choice(["rgb", "bgr"]),
    help="The order that you will feed pictures in.  [default: rgb]",
)
@click.option(
    "--picture-size",
    metavar="HEIGHT WIDTH",
    type=(int, int),
    help="Take pictures of this size alone, for runtimes that need every size fixed.",
)
@options.labels
def convert(
    definition: Path,
    weights: Path | None,
    output: Path,
    nms: bool,
    preprocess: bool | None,
    **keywords: Any,
) -> None:
    """Convert a Caffe or Darknet model to ONNX."""
    settings = options.take_preprocess(keywords)
    settings |= {key: value for key in ("picture", "picture_size") if (value := keywords.pop(key))}
    implied = bool(settings) and keywords["layout"] != "ultralytics"  # which resizes by itself
    settings["in_graph"] = implied if preprocess is None else preprocess
    thresholds = options.take_thresholds(keywords)
    with terminal.progress():
        from ortops.converter import Options, finish, lower, read
        from ortops.saving import Writer

        wanted = Options.of(nms=thresholds or nms, preprocess=settings, **keywords)
        net = read(definition, weights)
        inputs = [*options.inputs_read(), *wanted.paths]
        Writer([*inputs, definition, weights or definition]).check(output)  # before the work
        conversion = lower(net, wanted)
        del net  # a Caffe definition holds a copy of its weights
        model = finish(conversion, wanted)
        logging.getLogger("ortops").info("Writing the file")
        files = ortops.save(model, output, inputs=inputs)
    _summarize(model, files, conversion.speedup)


def _summarize(model: onnx.ModelProto, files: list[Path], speedup: float | None) -> None:
    import onnx

    from ortops.converter import describe_drift
    from ortops.core.metadata import Metadata

    for role, values in (("input", model.graph.input), ("output", model.graph.output)):
        for value in values:
            tensor = value.type.tensor_type
            sizes = terminal.shape(d.dim_value or d.dim_param for d in tensor.shape.dim)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            terminal.say(f"{role:<11}{value.name}  {dtype} {sizes}")
    custom = Counter(f"{n.domain}::{n.op_type}" for n in model.graph.node if n.domain)
    terminal.say("custom ops " + (", ".join(f"{n} x {op}" for op, n in custom.items()) or "none"))
    metadata = Metadata.of(model)
    if int8 := metadata.options.get("int8"):
        terminal.say(f"int8       {int8['computed']} of {int8['layers']} layers compute in it")
    for name, reason in metadata.dialects.items():
        terminal.say(f"dialect    {name}  ({reason})")
    for name, figures in metadata.drift.items():
        terminal.say(f"drift      {name}  {describe_drift(figures)}")
    if speedup:
        terminal.say(f"speed      {speedup:.1f}x float32's, on this CPU and before any tuning")
    for path in files:
        terminal.say(f"wrote      {path}  {path.stat().st_size / 2**20:,.2f} MiB")
