"""`ortops devices`."""

import click

from ortops.cli import options, terminal


@click.command()
@options.as_json
def devices(as_json: bool) -> None:
    """List what can run models (--device), and the Reorg and PriorBox kernels (--backend)."""
    from ortops import kernels
    from ortops.installation import runtime_clash

    # First, since ONNX Runtime may be past importing.
    if clash := runtime_clash():
        terminal.complain("warning", clash)
    from ortops.running.devices import candidates, problem

    rows = [("numpy", "NumPy", "CPU", "works")]
    rows += [
        ("opencl", f"{device.name} ({device.platform})", device.kind, device.problem or "works")
        for device in kernels.devices()
    ]
    for_models = []
    for device in candidates():
        reason, kind = problem(device), "CPU" if device.kind == "cpu" else "GPU"
        for_models.append((str(device), "" if reason else device.hardware, kind, reason or "works"))
    header = ("backend", "device", "kind", "state")
    if as_json:
        listed = {"kernels": rows, "models": for_models}
        terminal.say_json(
            [
                {**dict(zip(header, row, strict=True)), "runs": what}
                for what, group in listed.items()
                for row in group
            ]
        )
        return
    terminal.table(("--device", "name", *header[2:]), for_models)
    terminal.say("")
    terminal.table(("--backend", "name", *header[2:]), rows)
    try:
        kernels.check_backend("opencl")
    except RuntimeError as error:
        terminal.say(str(error))
