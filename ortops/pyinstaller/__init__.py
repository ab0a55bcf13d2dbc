"""Tells PyInstaller where our hook is."""

import os


def hook_dirs() -> list[str]:
    return [os.path.dirname(__file__)]
