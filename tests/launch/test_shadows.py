"""Host memory that follows a device's buffer, on every back end."""

import numpy as np

import karray as ka


def test_each_side_sees_the_others_writes(device, configure):
    configure(shadows=True)
    x = ka.arange(100.0, device=device)
    middle = np.asarray(x[40:60])
    middle[0] = -1
    with ka.profile() as profile:
        doubled = x * 2
        x[50:] += 1
    assert profile.launches and middle[10] == 51
    wider = np.asarray(x[10:90:2])
    wider[15] += 5
    assert middle[0] == 4
    wider[-1] = 0
    del middle, wider
    expected = np.arange(100.0)
    expected[40] = -1
    np.testing.assert_array_equal(ka.asnumpy(doubled), 2 * expected)
    expected[50:] += 1
    expected[[40, 88]] = 4, 0
    np.testing.assert_array_equal(ka.asnumpy(x), expected)
