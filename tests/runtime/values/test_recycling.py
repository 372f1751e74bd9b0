import numpy as np

from graft.runtime.values.recycling import Recycler

COUNT, WORD = 1 << 18, np.dtype(np.int64)


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    recycler = Recycler()
    first = recycler.empty(COUNT, WORD)
    first[:] = 7
    view, address = first[5:9].view(np.uint64)[1:], first.ctypes.data
    del first
    second = recycler.empty(COUNT, WORD)
    second[:] = 8
    assert view.tolist() == [7, 7, 7]
    del view
    third = recycler.empty(COUNT - 1, WORD)
    assert (third.ctypes.data, len(third), third[0]) == (address, COUNT - 1, 7)
