""".npy files of float16 and bfloat16 on the command line."""

import ml_dtypes
import numpy as np
import pytest


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("command", ["kmeans", "pam"])
def test_they_give_what_float32_gives(run, dtype, command):
    """Neither type holds -9999 exactly."""
    X = np.random.default_rng(0).uniform(-1, 1, (90, 4)).astype(dtype)
    wide = X.astype(np.float32)
    for rows in X, wide:
        rows[5, 1] = -9999
        rows[6, 2] = np.nan
    np.save("half.npy", X)
    np.save("wide.npy", wide)
    found = run.json(f"{command} half.npy -k 3 --nodata -9999 -o found.npy --save m.npz")
    run(f"{command} wide.npy -k 3 --nodata -9999 -o expected.npy")
    run("predict m.npz half.npy --nodata -9999 -o again.npy")
    assert found["n_left_out"] == 2
    np.testing.assert_array_equal(np.load("found.npy"), np.load("expected.npy"))
    np.testing.assert_array_equal(np.load("again.npy"), np.load("expected.npy"))
