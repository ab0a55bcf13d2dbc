import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ["ORTOPS_CACHE"] = "off"  # the tests of the cache have their own folder
