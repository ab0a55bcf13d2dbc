import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nets import YOLO

import ortops
from ortops.core.files import File
from ortops.running import cache
from ortops.running.devices import Device
from ortops.running.sessions import find_session, store_session

pytestmark = pytest.mark.usefixtures("cache_folder")


def put(key, content=b"content", **keywords):
    cache.store(key, lambda folder: (folder / "model").write_bytes(content), **keywords)


def test_the_key_follows_content_and_not_dates(tmp_path):
    (path := tmp_path / "weights").write_bytes(b"one")
    put(cache.Key([File(path, "weights")], "cpu"), notes={"answer": 42})
    assert cache.find(cache.Key([File(b"one", "weights")], "cpu")).notes == {"answer": 42}
    assert not cache.find(cache.Key([File(path, "weights")], "cuda"))
    before = path.stat()
    path.write_bytes(b"two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not cache.find(cache.Key([File(path, "weights")], "cpu"))


def test_a_file_that_changes_meanwhile_is_not_kept(tmp_path):
    (path := tmp_path / "weights").write_bytes(b"one")
    key = cache.Key([File(path, "weights")])
    path.write_bytes(b"other")
    put(key)
    assert not cache.find(key)


def test_side_files_count_with_their_place(tmp_path):
    (home := tmp_path / "a").mkdir()
    for name in "net.cfg", "net.tree":
        (home / name).write_text(name)
    files = [File(home / "net.cfg", "definition"), File(home / "net.tree", "tree")]
    put(key := cache.Key(files[:1]), files_read=files)
    assert cache.find(key)
    shutil.copytree(home, tmp_path / "b")
    assert not cache.find(cache.Key([File(tmp_path / "b/net.cfg", "definition")]))
    (home / "net.tree").write_text("changed")
    assert not cache.find(key)


@pytest.mark.parametrize("name", ["model", "index"])
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_a_damaged_entry_is_noticed_and_replaced(name, damage):
    put(key := cache.Key([]), notes={"threshold": 0.25})
    path = cache.find(key).folder / name
    data = bytearray(path.read_bytes())
    data[-3] ^= 1
    path.unlink() if damage == "remove" else path.write_bytes(data if damage == "flip" else b"")
    assert not cache.find(key)
    put(key)
    assert cache.find(key)


def test_the_limit_evicts_what_was_used_longest_ago(cache_folder, monkeypatch):
    monkeypatch.setenv("ORTOPS_CACHE_MB", "1")
    (cache_folder / "photos").mkdir(parents=True)
    keys = [cache.Key([], index) for index in range(4)]
    for age, key in enumerate(keys[:2]):
        put(key, bytes(400_000))
        os.utime(cache_folder / key.name, (age, age))
    assert cache.find(keys[0])
    put(keys[2], bytes(400_000))
    put(keys[3], bytes(2_000_000))
    assert [bool(cache.find(key)) for key in keys] == [True, False, True, False]
    assert len(list(cache_folder.iterdir())) == 3 and (cache_folder / "photos").exists()


def test_writers_and_readers_of_one_entry():
    key = cache.Key([])

    def work(index):
        put(key, bytes([index]) * 10_000, notes={"index": index})
        return cache.find(key)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(40)))
    entry = cache.find(key)
    assert (entry.folder / "model").read_bytes() == bytes([entry.notes["index"]]) * 10_000
    assert list(entry.folder.parent.iterdir()) == [entry.folder]


@pytest.mark.parametrize("state", ["on", "off", "unwritable"])
def test_a_session_opens_with_or_without_it(state, cache_folder, monkeypatch):
    if state == "off":
        monkeypatch.setenv("ORTOPS_CACHE", "off")
    if state == "unwritable":
        cache_folder.write_text("a file")
    key, feed = cache.Key([]), {"data": np.random.default_rng(0).random((1, 3, 128, 128), "f4")}
    cold = store_session(key, ortops.convert(*YOLO, tune="cpu"), Device(), notes={"a": 1})
    found = find_session(key, Device())
    assert bool(found) == cache_folder.is_dir() == (state == "on")
    want = cold.run(None, feed)
    if found:
        assert found[1] == {"a": 1}
        np.testing.assert_array_equal(found[0].run(None, feed)[0], want[0])


@pytest.mark.filterwarnings("ignore::ortops.ConversionWarning")
def test_distance_based_suppression_is_read_back():
    definition = YOLO[0].read_bytes().replace(b"[region]", b"[yolo]\nnms_kind=greedynms")
    store_session(key := cache.Key([]), ortops.convert(definition, YOLO[1], nms=True), Device())
    assert find_session(key, Device())


def test_an_optimised_model_that_does_not_open_is_kept_plain():
    key, model = cache.Key([]), ortops.convert(*YOLO)
    cache.store(key, lambda folder: (folder / "optimised.onnx").write_bytes(b"nonsense"))
    assert not find_session(key, Device())
    store_session(key, model, Device())
    assert (cache.find(key).folder / "model.onnx").exists() and find_session(key, Device())
