"""Depend on the build of ONNX Runtime that is already installed: a second would overwrite it."""

import runpy
import site
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil
from hatchling.metadata.plugin.interface import MetadataHookInterface

SITE_FOLDERS = "import site; print(*site.getsitepackages(), sep='\\n')"


class KeepInstalledRuntime(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        installation = runpy.run_path(str(Path(self.root, "ortops", "installation.py")))
        cpu = installation["CPU_BUILD"]
        others = sorted(installation["runtime_builds"](target_folders()).keys() - {cpu})
        metadata["dependencies"] = [
            # With no bound: a newer release may need another CUDA.
            others[0] if others and line.startswith(f"{cpu}>") else line
            for line in self.config["dependencies"]
        ]


def target_folders() -> list[str]:
    """Where the environment being installed into has its packages. None for a wheel to hand on."""
    for installer in psutil.Process().parents()[:2]:  # On Windows a launcher stands between.
        try:
            command = installer.cmdline()
        except psutil.Error:
            break
        if command and Path(command[0]).stem == "uv":
            return uv_folders(installer) if {"pip", "install"} <= set(command) else []
        if {"wheel", "download"} & set(command) and "install" not in command:
            return []
    # pip builds with the target's own interpreter.
    return [
        *site.getsitepackages(),
        *[site.getusersitepackages()] * (sys.prefix == sys.base_prefix),
    ]


def uv_folders(uv: psutil.Process) -> list[str]:
    """uv builds in an environment of its own, so ask it which one it is installing into."""
    command = [part for argument in uv.cmdline() for part in argument.split("=", 1)]
    choice = [command[i + 1] for i, flag in enumerate(command) if flag in ("-p", "--python")]
    choice += ["--system"] * ("--system" in command)

    def output(*arguments: str) -> list[str]:
        done = subprocess.run(
            arguments, cwd=uv.cwd(), env=uv.environ(), capture_output=True, text=True
        )
        return done.stdout.splitlines()

    pythons = output(uv.exe(), "python", "find", "--no-project", *choice)
    return [folder for python in pythons for folder in output(python, "-c", SITE_FOLDERS)]
