"""PyOpenCL arrays, and both designs of the copy kernel."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import Array, to_device
from pyopencl.tools import ImmediateAllocator, MemoryPool

from ortops.kernels import permute, prior_box, reorg
from ortops.kernels.opencl import gather, gather_gpu, runtime
from ortops.kernels.tiling import TiledAxis


@pytest.fixture(params=["native design", "GPU design"])
def design(request, monkeypatch):
    """The GPU's kernel also runs on a CPU device, so that it is tested without a GPU."""
    if request.param == "GPU design":
        monkeypatch.setattr(gather, "_is_cpu", lambda device: False)
    gather._prepare.cache_clear()
    yield
    gather._prepare.cache_clear()


def noise(shape, dtype="u4"):
    return np.random.default_rng(0).integers(1, np.iinfo(dtype).max, shape, dtype)


@pytest.mark.parametrize(
    ("shape", "order", "dtype", "part"),
    [
        ((3, 328, 200), (0, 2, 1), "u4", ...),  # vectors on both sides; tiles overlap
        ((3, 331, 203), (2, 1, 0), "u2", ...),  # nothing aligned
        ((5, 7, 9001), (1, 0, 2), "u2", np.s_[:, 1:, 3:]),  # ragged rows that stay whole
        ((3, 3, 33, 351), (2, 0, 3, 1), "u2", ...),  # a ragged run across two axes
        ((2, 3, 40_000), (0, 2, 1), "u1", ...),  # rows interleave
        ((300, 2, 100, 2), (1, 3, 0, 2), "u4", ...),  # rows part, as in Reorg
        ((150, 170, 3), (1, 0, 2), "u4", ...),  # short rows stay whole
        ((7, 9, 3000), (1, 0, 2), "u4", ...),  # long rows, in wider words
        ((2,) * 18, range(17, -1, -1), "u2", ...),
        ((4, 200, 208), (0, 2, 1), "u4", np.s_[1:, :, 1:201]),  # only the offset is not aligned
        ((4, 200, 208), (2, 0, 1), "u4", np.s_[::-1, 5:, ::-3]),
    ],
)
def test_layouts(queue, design, shape, order, dtype, part):
    x = noise(shape, dtype)
    result = permute(to_device(queue, x)[part], order)
    assert isinstance(result, Array) and result.flags.c_contiguous
    np.testing.assert_array_equal(result.get(), x[part].transpose(order), strict=True)


def test_a_compiler_without_clangs_builtins(queue, monkeypatch):
    program = cl.Program
    lacking = "#define __builtin_prefetch(address) no such thing\n"
    monkeypatch.setattr(cl, "Program", lambda context, source: program(context, lacking + source))
    own = cl.CommandQueue(cl.Context([queue.device]))
    x = noise((90, 70))
    np.testing.assert_array_equal(permute(to_device(own, x), (1, 0)).get(), x.T)


@pytest.mark.parametrize(("local_bytes", "word"), [(1024, 2), (16384, 4)])
def test_the_gpu_design_fits_the_devices_local_memory(queue, monkeypatch, local_bytes, word):
    axes = [TiledAxis(331, 203, 1), TiledAxis(203, 1, 331)]
    plan = gather_gpu.plan(axes, word, 0, runtime.group_limit(queue.device), local_bytes)
    assert local_bytes // 4 < plan.macros["STAGED_WORDS"] * word < local_bytes
    monkeypatch.setattr(gather, "_is_cpu", lambda device: False)
    monkeypatch.setattr(cl.Device, "local_mem_size", local_bytes)
    monkeypatch.setattr(gather, "_prepare", gather._prepare.__wrapped__)
    x = noise((331, 203), f"u{word}")
    np.testing.assert_array_equal(permute(to_device(queue, x), (1, 0)).get(), x.T)


def test_a_tile_may_span_over_four_gibibytes_of_strides(queue, design):
    """Far-apart rows of a buffer that is otherwise untouched, if the device has one so large."""
    rows, stride = noise((3, 100)), min(2**31 + 64, queue.device.max_mem_alloc_size // 256 * 64)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 2 * stride + 400)
    for i, row in enumerate(rows):
        cl.enqueue_copy(queue, buffer, row, dst_offset=i * stride)
    x = Array(queue, rows.shape, rows.dtype, data=buffer, strides=(stride, 4))
    np.testing.assert_array_equal(permute(x, (1, 0)).get(), rows.T)


def test_over_two_to_the_31_elements_are_right_or_refused(queue):
    x = np.zeros((2**16 + 9, 2**15 + 1), np.uint8)  # takes no memory until it is written
    x[::4099] = noise(x[::4099].shape, "u1")
    x[-1, -1] = 7
    if x.nbytes > queue.device.max_mem_alloc_size:
        with pytest.raises(ValueError, match=f"{x.nbytes} bytes is over the limit"):
            permute(x, (1, 0), backend="opencl")
    else:
        result = permute(x, (1, 0), backend="opencl")
        np.testing.assert_array_equal(result[:, ::4099], x[::4099].T)
        assert result[-1, -1] == 7
        assert np.count_nonzero(result) == x[::4099].size + 1


def test_a_result_too_large_for_the_device_is_refused(queue):
    one = to_device(queue, noise(1))
    x = Array(queue, (2**20, 2**20), one.dtype, data=one.data, strides=(0, 0))
    with pytest.raises(ValueError, match="over the limit"):
        permute(x, (1, 0))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("part", [..., 1, np.s_[1, :, 2:6, ::-1, :8]])
def test_reorg_takes_offsets_and_strides(queue, part, reverse):
    x = noise((2, 2, 8, 6, 10), "u2").view(np.float16)
    x = x[0] if part is ... else x
    result = reorg(to_device(queue, x)[part], 2, reverse=reverse).get()
    expected = reorg(x[part], 2, reverse=reverse)
    assert (result.shape, result.dtype) == (expected.shape, np.float16)
    assert result.tobytes() == expected.tobytes()


@pytest.mark.parametrize("shape", [(), (1, 1), (3, 0, 2)])
def test_single_and_empty_arrays(queue, shape):
    x = noise(shape)
    result = permute(to_device(queue, x), range(len(shape))[::-1])
    np.testing.assert_array_equal(result.get(), x.T, strict=True)


def test_results_keep_the_callers_queue_and_allocator(queue):
    own = cl.CommandQueue(cl.Context([queue.device]))
    pool, x = MemoryPool(ImmediateAllocator(own)), noise((5, 7))
    moved = permute(to_device(own, x, allocator=pool), (1, 0))
    priors = prior_box((3, 4), (60, 90), 20, queue=own, allocator=pool)
    assert moved.queue == priors.queue == own
    assert pool.active_blocks == 2
    np.testing.assert_array_equal(moved.get(), x.T)
    np.testing.assert_array_equal(priors.get(), prior_box((3, 4), (60, 90), 20))


def test_waits_for_what_the_input_waits_for(queue):
    x, writer = noise((5, 7)), cl.CommandQueue(queue.context)
    source = to_device(queue, np.zeros_like(x))
    permute(source, (1, 0)).finish()
    gate = cl.UserEvent(queue.context)
    source.add_event(cl.enqueue_copy(writer, source.data, x, wait_for=[gate], is_blocking=False))
    result = permute(source, (1, 0))
    queue.flush()
    gate.set_status(cl.command_execution_status.COMPLETE)
    np.testing.assert_array_equal(result.get(), x.T)


def test_arrays_that_cannot_be_used_are_refused(queue):
    x = to_device(queue, noise((5, 7)))
    stranger = cl.CommandQueue(cl.Context([queue.device]))
    with pytest.raises(ValueError, match="different contexts"):
        permute(Array(stranger, x.shape, x.dtype, data=x.data), (1, 0))
    with pytest.raises(ValueError, match="no queue"):
        permute(x.with_queue(None), (1, 0))
    with pytest.raises(ValueError, match="backend 'numpy'"):
        permute(x, (1, 0), backend="numpy")
    with pytest.raises(ValueError, match="backend 'numpy'"):
        prior_box((3, 4), (60, 90), 20, queue=queue, backend="numpy")


def test_threads_share_the_kernels(queue):
    def mistakes(n):
        shape = (9 + n, 11)
        x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape) + n
        priors = prior_box(shape, (60, 90), 20, backend="numpy")
        return sum(
            not np.array_equal(permute(x, (1, 0), backend="opencl"), x.T)
            or not np.array_equal(prior_box(shape, (60, 90), 20, backend="opencl"), priors)
            for _ in range(300)
        )

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(mistakes, range(8))) == 0
