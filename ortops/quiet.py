"""Options for the sessions that ortops opens for its own use."""

import os

import onnxruntime as ort


def quiet_options(
    threads: int = 0, folder: str | os.PathLike[str] | None = None
) -> ort.SessionOptions:
    """Log nothing, since failures come as exceptions. `folder` holds any external data."""
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    if folder is not None:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, os.fspath(folder))
    return options
