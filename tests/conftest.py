import os

from hypothesis import settings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ["ORTOPS_CACHE"] = "off"  # the tests of the cache have their own folder

# A run depends on neither luck nor the machine's load.
settings.register_profile("steady", deadline=None, derandomize=True)
settings.load_profile("steady")
