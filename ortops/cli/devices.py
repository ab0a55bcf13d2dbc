"""`ortops devices`."""

import click

from ortops.cli import options, terminal


@click.command()
@options.as_json
def devices(as_json: bool) -> None:
    """List what can run the Reorg and PriorBox kernels."""
    from ortops import kernels

    rows = [("numpy", "NumPy", "CPU", "works")]
    rows += [
        ("opencl", f"{device.name} ({device.platform})", device.kind, device.problem or "works")
        for device in kernels.devices()
    ]
    header = ("backend", "device", "kind", "state")
    if as_json:
        terminal.say_json([dict(zip(header, row, strict=True)) for row in rows])
        return
    terminal.table(header, rows)
    try:
        kernels.check_backend("opencl")
    except RuntimeError as error:
        terminal.say(str(error))
