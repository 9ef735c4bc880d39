import pickle

import numpy as np
import pytest

from pcabench.measure.window import WINDOW_BYTES, Window

ROWS = np.arange(6000).reshape(-1, 6)


@pytest.mark.parametrize(
    ("array", "through_window"),
    [
        (ROWS.astype(np.float16), True),
        (ROWS.astype(">f8")[::-2, 1:], True),
        (np.asfortranarray(ROWS), True),
        (ROWS[:0], False),
        (ROWS.astype(object), False),
        (np.ones(WINDOW_BYTES + 1, np.uint8), False),
    ],
)
def test_an_array_arrives_as_it_was_sent(array, through_window):
    window = Window()
    message = pickle.dumps(window.pack(array))
    np.testing.assert_array_equal(pickle.loads(message), array, strict=True)
    assert (b"mmap" in message) == through_window
    assert b"pcabench" not in message  # a worker of an earlier version must be able to read it
    window.close()
