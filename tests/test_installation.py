import os
import shutil
import subprocess
import sys

import pytest
from nets import ROOT, YOLO

from ortops.installation import runtime_clash


def python(code, **options):
    command = [sys.executable, "-c", code, *map(str, YOLO)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def pretend_installed(folder, name, installer="pip", file="onnxruntime/__init__.py"):
    (info := folder / f"{name.replace('-', '_')}-1.30.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.30.0\n")
    (info / "RECORD").write_text(f"{file},,\n")
    (info / "INSTALLER").write_text(installer)


@pytest.mark.parametrize(("installer", "command"), [("pip", "-m pip"), ("uv", "uv pip")])
def test_a_clash_of_runtimes_gets_its_repair_command(tmp_path, monkeypatch, installer, command):
    monkeypatch.syspath_prepend(tmp_path)
    pretend_installed(tmp_path, "onnxruntime-gpu", installer)
    pretend_installed(tmp_path, "onnxruntime-extra", file="onnxruntime_extra/__init__.py")
    assert runtime_clash() is None
    pretend_installed(tmp_path, "onnxruntime")
    os.utime(tmp_path, (0, 0))  # importlib keeps a folder's listing by its time.
    remove, add = runtime_clash().split(" && ")
    assert f"{command} uninstall" in remove and remove.endswith(" onnxruntime onnxruntime-gpu")
    assert f"{command} install" in add and add.endswith(" onnxruntime-gpu==1.30.0")


@pytest.mark.parametrize(("given", "seen"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "yes"}, "yes")])
def test_telemetry_is_off_unless_the_user_has_spoken(given, seen):
    env = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"} | given
    code = "import os, sys, ortops; print(os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules)"
    value, *modules = python(code, env=env).split()
    assert value == seen and "onnxruntime" not in modules


def test_a_checkout_without_links(tmp_path):
    for name in "ortops", "converter", "kernels":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=lambda *_: ["converter", "kernels"])
    for name in "converter", "kernels":
        (tmp_path / "ortops" / name).write_text(f"../{name}")
    code = """
import sys, ortops
ortops.convert(*sys.argv[1:])
assert ortops.inspection.inspect_legacy and ortops.verification.verify
print(ortops.converter.__file__)"""
    assert python(code, cwd=tmp_path).strip() == str(tmp_path / "converter/__init__.py")


def test_a_conversion_does_without_sympy_and_onnx_ir_still_gets_it():
    code = """
import sys, ortops
ortops.convert(*sys.argv[1:], input_shapes=["N", 3, "H", "W"], tune="cpu")
print("sympy" in sys.modules)
import onnx_ir
print((onnx_ir.SymbolicDim("max(H, 3)") + 1).evaluate({"H": 5}))"""
    assert python(code).split() == ["False", "6"]
