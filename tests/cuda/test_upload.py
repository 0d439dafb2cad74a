"""The order of copies and work in `overlapped`, on streams that put all off for as long as they may."""

import numpy as np
import pytest

from gpuclust.backend.cuda.upload import overlapped
from tests.cuda.streams import LazyCupy, Stream


def numbered(sizes):
    """Blocks that share one buffer, as a reader's may."""
    buffer = np.empty((3, max(sizes, default=0)), np.uint16).T
    for number, size in enumerate(sizes):
        buffer[...] = number
        yield buffer[:size]


def totals(cupy, sizes):
    found = []
    for array in overlapped(cupy, numbered(sizes)):
        cupy.current.submit(lambda array=array: found.append(int(array.sum())))
    cupy.current.synchronize()
    return found


@pytest.mark.parametrize("sizes", [[], [4], [4, 4], [5, 0, 9, 2, 20, 20, 1]])
def test_work_sees_each_block_whole(sizes):
    assert totals(LazyCupy(Stream()), sizes) == [3 * number * size for number, size in enumerate(sizes)]


def test_memory_from_the_pool_is_not_overwritten_while_queued_work_reads_it():
    cupy = LazyCupy(Stream())
    pool = [cupy.empty((4, 3), np.uint16) for _ in range(2)]
    cupy.empty = lambda shape, dtype: pool.reverse() or pool[0]
    assert totals(cupy, [4] * 6) == [12 * number for number in range(6)]


def test_two_pinned_buffers_serve_all_blocks():
    cupy = LazyCupy(Stream())
    totals(cupy, [8] * 9 + [3])
    assert cupy.pinned == [48, 48]


def test_the_next_copy_need_not_wait_for_the_work_on_this_block():
    cupy, worked = LazyCupy(Stream()), []
    for number, _ in enumerate(overlapped(cupy, numbered([4] * 5))):
        (copies,) = cupy.streams
        assert copies.non_blocking
        assert (copies.done < len(copies.queue)) or number == 4
        cupy.current.submit(lambda number=number: worked.append(number))
        copies.synchronize()
        assert number not in worked


def test_no_copy_is_left_in_flight_when_the_consumer_stops():
    cupy = LazyCupy(Stream())
    blocks = overlapped(cupy, numbered([4] * 5))
    next(blocks)
    blocks.close()
    assert cupy.streams[0].done == len(cupy.streams[0].queue) > 0


def test_blocks_arrive_in_order(backend):
    arrived = [backend.to_host(array).copy() for array in backend.upload(numbered([5, 9, 2]))]
    for number, (array, size) in enumerate(zip(arrived, [5, 9, 2], strict=True)):
        np.testing.assert_array_equal(array, np.full((size, 3), number, np.uint16), strict=True)
