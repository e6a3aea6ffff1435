import itertools
import threading

import pytest

from clausewright import parallel
from clausewright.parallel import thread_map


def test_results_come_in_order_though_the_first_ends_last():
    second_done = threading.Event()

    def work(item):
        assert item or second_done.wait(30)
        second_done.set()
        return -item

    assert list(thread_map(work, range(50), 2)) == [-item for item in range(50)]


@pytest.mark.parametrize("threads", [1, 3])
def test_only_a_few_items_are_taken_ahead_of_the_reader(threads):
    items = itertools.count()
    results = thread_map(abs, itertools.islice(items, 10_000), threads)
    assert list(itertools.islice(results, 5)) == [0, 1, 2, 3, 4]
    assert 4 + threads <= next(items) <= 5 + 16 * threads


@pytest.mark.parametrize("ending", ["error", "closed"])
def test_an_early_end_drops_the_items_not_started_and_leaves_no_thread(ending, monkeypatch):
    started, cancelled, before = [], threading.Event(), set(threading.enumerate())

    class Watched(parallel.ThreadPoolExecutor):
        def shutdown(self, wait=True, *, cancel_futures=False):
            super().shutdown(False, cancel_futures=cancel_futures)
            cancelled.set()
            super().shutdown(wait)

    def work(item):
        started.append(item)
        assert not item or cancelled.wait(30)
        return 1 // (item + (ending == "closed"))

    monkeypatch.setattr(parallel, "ThreadPoolExecutor", Watched)
    results = thread_map(work, range(100), 1)
    if ending == "error":
        with pytest.raises(ZeroDivisionError):
            next(results)
    else:
        next(results)
        results.close()
    assert started in ([0], [0, 1]) and set(threading.enumerate()) <= before
