"""The order of copies and work in `overlapped`. The simulated card's streams put all off while they may."""

import numpy as np
import pytest

from gpuclust.backend.cuda.upload import overlapped


@pytest.fixture
def cupy():
    """CuPy, on a stream of the user's."""
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        yield cupy
        stream.synchronize()


@pytest.fixture
def copy_streams(cupy, monkeypatch):
    """The streams that are made from now on."""
    made, make = [], cupy.cuda.Stream

    def noted(**options):
        made.append(make(**options))
        return made[-1]

    monkeypatch.setattr(cupy.cuda, "Stream", noted)
    return made


def numbered(sizes):
    """Blocks that share one buffer, as a reader's may."""
    buffer = np.empty((3, max(sizes, default=0)), np.uint16).T
    for number, size in enumerate(sizes):
        buffer[...] = number
        yield buffer[:size]


@pytest.mark.gpu
@pytest.mark.parametrize("sizes", [[], [4], [4, 4], [5, 0, 9, 2, 20, 20, 1], [4] * 9])
def test_work_sees_each_block_whole(cupy, sizes):
    """The pool gives a block's memory to a later one while the work on it is still queued."""
    totals = [array.sum() for array in overlapped(cupy, numbered(sizes))]
    assert list(map(int, totals)) == [3 * number * size for number, size in enumerate(sizes)]


@pytest.mark.emulated
def test_two_pinned_buffers_serve_all_blocks(cupy, simulated):
    cupy.get_default_pinned_memory_pool().free_all_blocks()
    with simulated.counting() as counts:
        list(overlapped(cupy, numbered([2**12] * 9 + [3])))
    block_bytes = 6 * 2**12
    assert 2 * block_bytes <= counts.pinned_bytes < 3 * block_bytes  # The pool rounds up.


@pytest.mark.emulated
def test_the_next_copy_need_not_wait_for_the_work_on_this_block(cupy, copy_streams):
    for number, array in enumerate(overlapped(cupy, numbered([4] * 5))):
        (copies,) = copy_streams
        assert copies.is_non_blocking
        assert not copies.done or number == 4
        array.sum()
        worked = cupy.cuda.get_current_stream().record()
        copies.synchronize()
        assert not worked.done


@pytest.mark.emulated
def test_no_copy_is_left_in_flight_when_the_consumer_stops(cupy, copy_streams):
    blocks = overlapped(cupy, numbered([4] * 5))
    next(blocks)
    assert not copy_streams[0].done
    blocks.close()
    assert copy_streams[0].done


def test_blocks_arrive_in_order(backend):
    arrived = [backend.to_host(array).copy() for array in backend.upload(numbered([5, 9, 2]))]
    for number, (array, size) in enumerate(zip(arrived, [5, 9, 2], strict=True)):
        np.testing.assert_array_equal(array, np.full((size, 3), number, np.uint16), strict=True)
