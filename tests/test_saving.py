import errno
import os

import onnx
import pytest
from nets import YOLO, close, noise, run

import ortops
from ortops import saving

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and /dev")


@pytest.fixture(scope="module")
def model():
    return ortops.convert(*YOLO)


def test_the_file_is_the_models_own_serialization(model, tmp_path):
    ortops.save(model, tmp_path / "a.onnx")
    assert (tmp_path / "a.onnx").read_bytes() == model.SerializeToString()


@pytest.mark.parametrize("limit", [saving.PROTOBUF_LIMIT, 1000])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_leaves_the_old_file(model, error, limit, tmp_path, monkeypatch):
    def fail(_):
        raise error

    (path := tmp_path / "a.onnx").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    monkeypatch.setattr(saving, "PROTOBUF_LIMIT", limit)
    with pytest.raises(type(error)):
        ortops.save(model, path)
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("a.onnx", b"old")]


@posix
def test_links_and_permissions_survive(model, tmp_path):
    (real := tmp_path / "real.onnx").touch(0o600)
    (link := tmp_path / "link.onnx").symlink_to(real)
    ortops.save(model, link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert onnx.load(real) == model


@pytest.mark.parametrize("source", YOLO)
def test_a_source_is_never_overwritten(model, source, tmp_path):
    (path := tmp_path / "copy").write_bytes(source.read_bytes())
    with pytest.raises(ortops.ConversionError, match="write to another file"):
        ortops.save(model, path)
    assert path.read_bytes() == source.read_bytes()


def test_a_large_model_gets_external_data_and_old_data_stays(model, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "PROTOBUF_LIMIT", 1000)
    before, x, path = model.SerializeToString(), noise(1, 3, 128, 128), tmp_path / "a.onnx"
    ortops.save(ortops.convert(*YOLO, outputs=["conv_1"]), path)
    backup = path.rename(tmp_path / "backup.onnx")
    _, data = ortops.save(model, path)
    assert ortops.save(model, path) == [path, data]
    assert len(list(tmp_path.glob("*.data"))) == 2
    ortops.InferenceSession(backup)
    assert path.stat().st_size < data.stat().st_size / 10
    assert model.SerializeToString() == before
    onnx.checker.check_model(path, full_check=True)
    close(ortops.InferenceSession(path).run(None, {"data": x})[0], run(model, x)[0])


@posix
def test_an_input_is_protected_under_any_name(tmp_path):
    (photo := tmp_path / "photo.png").write_bytes(b"mine")
    (tmp_path / "soft").symlink_to(photo)
    (tmp_path / "hard").hardlink_to(photo)
    writer = saving.Writer([photo, tmp_path / "absent"])
    for name in "photo.png", "soft", "hard", f"../{tmp_path.name}/photo.png":
        with pytest.raises(ortops.ConversionError, match="one of the inputs"):
            writer.write(tmp_path / name, [b"new"])
    assert photo.read_bytes() == b"mine"


def test_a_read_only_file_stays(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        saving.Writer().write(path, [b"new"])
    assert path.read_bytes() == b"old"


@posix
def test_only_regular_files_are_written(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "log", "w") as log:
        print("old", file=log, flush=True)
        (tmp_path / "link").symlink_to(descriptor := f"/dev/fd/{log.fileno()}")
        for name in descriptor, "link", "pipe", ".", "new/":
            with pytest.raises(OSError, match="not a regular file"):
                saving.Writer().write(os.path.join(tmp_path, name), [b"new"])
    assert (tmp_path / "log").read_text() == "old\n"


def test_a_derived_name_replaces_nothing(tmp_path):
    (path := tmp_path / "a.png").write_bytes(b"mine")
    contents = [b"one"], lambda draft: draft.write_bytes(b"two"), [b"one"]
    written = [saving.Writer().write(path, content, named=False).name for content in contents]
    assert written == ["a-2.png", "a-3.png", "a-2.png"]
    files = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    assert files == {"a.png": b"mine", "a-2.png": b"one", "a-3.png": b"two"}
