import numpy as np

from pcabench.engine.pca.orthonormal import orthonormal
from pcabench.runtime.arrays import to_host
from tests.conftest import across_places


@across_places(seed=range(8), tail=["zero", "copies", "noise"], dtype=[np.float32, np.float64])
def test_sound_columns_keep_their_directions_whatever_follows(place, seed, tail, dtype):
    place = place.wide
    rng = np.random.default_rng(seed)
    size, count, sound = (12, 200)[seed % 2], 12, (0, 1, 9, 12)[seed // 2]
    exact = np.eye(size, count) if seed % 3 else np.linalg.qr(rng.random((size, count)))[0]
    V = exact * 0.5 ** np.arange(count)
    noise = 1e-9 * rng.standard_normal(V.shape)
    V[:, sound:] = {"zero": 0 * V, "copies": V[:, [0] * count], "noise": noise}[tail][:, sound:]
    Q, squares = map(to_host, orthonormal(place.put(V.astype(dtype)), place))
    np.testing.assert_allclose(Q.T @ Q, np.eye(count), atol=20 * np.finfo(dtype).eps)
    np.testing.assert_allclose(Q[:, :sound], exact[:, :sound], atol=1e-6)
    np.testing.assert_allclose(squares, np.sum(V**2, axis=0), rtol=1e-5)
