import threading

import pytest

from nlsql.pipeline.workers import in_parallel


def test_results_keep_the_items_order_whichever_ends_first():
    second_ended, told = threading.Event(), []

    def work(item):
        if item == "a":
            assert second_ended.wait(60)
        return item.upper()

    def progress(done):
        told.append(done)
        second_ended.set()

    assert (in_parallel(work, "abc", 2, progress), told) == (["A", "B", "C"], [1, 2, 3])


@pytest.mark.parametrize("fault", [ValueError, SystemExit])
def test_nothing_starts_after_a_fault(fault):
    started = []

    def work(item):
        started.append(item)
        if item == "b":
            raise fault

    with pytest.raises(fault):
        in_parallel(work, "abc", 1, lambda _: None)
    assert started == ["a", "b"]
