"""`ortops exec`: run a program that cannot be edited, with the cv2.dnn readers installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click


@click.command(
    "exec", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@click.argument("program", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_(program: tuple[str, ...]) -> None:
    """Run a Python program with OpenCV's Caffe and Darknet readers restored.

    PROGRAM is what you would give to python, such as `script.py ...` or `-m module ...`, or else
    an installed command, such as `gunicorn ...`.
    """
    startup = Path(__file__).parents[1] / "dnn" / "startup"
    folders = filter(None, [str(startup), os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    command = [sys.executable, *program]
    if not program[0].startswith("-") and not os.path.exists(program[0]):
        beside = shutil.which(program[0], path=os.path.dirname(sys.executable))
        if installed := beside or shutil.which(program[0]):
            command = [installed, *program[1:]]
    if sys.platform == "win32":  # its exec would return to the shell at once
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
