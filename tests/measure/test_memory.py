import numpy as np
import pytest

from pcabench.measure.memory import host_peak

MB = 2**20


def use(megabytes):
    return int(np.ones(megabytes * MB, np.uint8).sum() // MB)


def test_a_peak_counts_memory_that_was_freed_and_nothing_from_before():
    held = np.ones(60 * MB, np.uint8)
    for megabytes in (160, 40):
        result, peak = host_peak(lambda megabytes=megabytes: use(megabytes))
        assert result == megabytes
        assert peak == pytest.approx(megabytes * MB, abs=15 * MB)
    del held


def test_an_error_in_the_work_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        host_peak(lambda: 1 / 0)
