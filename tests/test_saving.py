import errno
import os

import onnx
import pytest
from nets import YOLO, close, noise, run

import ortops
from ortops import saving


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


def test_a_large_model_gets_external_data(model, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "PROTOBUF_LIMIT", 1000)
    before, x, path = model.SerializeToString(), noise(1, 3, 128, 128), tmp_path / "a.onnx"
    ortops.save(ortops.convert(*YOLO, outputs=["conv_1"]), path)
    ortops.save(model, path)
    (data,) = tmp_path.glob("*.data")
    assert path.stat().st_size < data.stat().st_size / 10
    assert model.SerializeToString() == before
    onnx.checker.check_model(path, full_check=True)
    close(ortops.InferenceSession(path).run(None, {"data": x})[0], run(model, x)[0])
