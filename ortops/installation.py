"""The builds of ONNX Runtime own the same files, so an environment can hold only one."""

import sys
from importlib.metadata import Distribution, distributions

CPU_BUILD = "onnxruntime"


def runtime_builds(folders: list[str]) -> dict[str, str]:
    """The version of each package in these folders that supplies `import onnxruntime`."""
    return {d.name: d.version for d in distributions(path=folders) if _is_runtime(d)}


def _is_runtime(distribution: Distribution) -> bool:
    record = distribution.read_text("RECORD") or ""
    return "\nonnxruntime/__init__.py," in f"\n{record}"


def runtime_clash() -> str | None:
    """If builds have overwritten each other, a message that ends with the repair command."""
    for folder in sys.path:
        builds = runtime_builds([folder])
        if len(builds) > 1:
            names = sorted(builds)
            kept = next(name for name in names if name != CPU_BUILD)
            if _installed_by_uv(kept, folder):
                remove, add = (f"uv pip {verb} -p {_python()}" for verb in ("uninstall", "install"))
            else:
                remove, add = f"{_python()} -m pip uninstall -y", f"{_python()} -m pip install"
            return (
                f"{' and '.join(names)} are installed over each other. To repair this, run: "
                f"{remove} {' '.join(names)} && {add} {kept}=={builds[kept]}"
            )
        if builds:  # This is the one that gets imported.
            break
    return None


def _installed_by_uv(name: str, folder: str) -> bool:
    (distribution, *_) = distributions(name=name, path=[folder])
    return (distribution.read_text("INSTALLER") or "").strip() == "uv"


def _python() -> str:
    return f'"{sys.executable}"' if " " in sys.executable else sys.executable
