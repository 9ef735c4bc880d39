import numpy as np
import pytest

from pcabench.runtime.arrays import HOST

EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize("layout", ["C", "F", "strided", "reversed", "swapped bytes"])
@pytest.mark.parametrize("last", [0, np.inf, -np.inf, np.nan, -np.nan])
def test_every_float16_becomes_the_same_float32(layout, last):
    X = np.resize(EVERY_HALF[np.isfinite(EVERY_HALF)], (3001, 100))
    X[-1, -2] = last
    X = {
        "C": X,
        "F": np.asfortranarray(X),
        "strided": np.repeat(X, 2, axis=1)[:, ::2],
        "reversed": X[::-1, ::-1],
        "swapped bytes": X.astype(X.dtype.newbyteorder()),
    }[layout]
    X.flags.writeable = False
    ours, plain = HOST.cast(X, np.float32), X.astype(np.float32)
    np.testing.assert_array_equal(ours.view(np.int32), plain.view(np.int32))
