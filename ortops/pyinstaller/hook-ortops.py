"""ortops imports its parts lazily and by name, which PyInstaller cannot follow."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

_UNUSED = ("ortops.cli", "ortops.__main__", "ortops.pyinstaller", "ortops.verification")

hiddenimports = [
    *collect_submodules("ortops", filter=lambda name: not name.startswith(_UNUSED)),
    "onnxruntime_extensions._ocos",
]
datas = collect_data_files("ortops.kernels", includes=["**/*.cl"])
