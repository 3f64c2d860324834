"""Formats that cannot be read in blocks."""

import tracemalloc

import numpy as np
import pytest
from scipy.io import savemat
from signals import noise

import radioprint as rp
from radioprint.capture.opening import Hints, open_capture


def test_an_open_matlab_file_holds_no_samples(tmp_path):
    savemat(path := tmp_path / "a.mat", {"iq": (samples := noise(500_000)), "fs": 1e6})
    open_capture(str(path), Hints())
    tracemalloc.start()
    capture = open_capture(str(path), Hints())
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < samples.nbytes / 10
    np.testing.assert_array_equal(np.concatenate(list(capture.read(1 << 16))), samples)


@pytest.mark.parametrize("name", ["a.npy", "a.pkl"])
def test_a_file_too_large_to_read_whole_is_refused(name, tmp_path):
    with (tmp_path / name).open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<c8", "fortran_order": True, "shape": (1 << 20, 1024)})
        file.truncate(9 << 30)  # sparse
    with pytest.raises(rp.RadioprintError, match=r"is read whole, and this one needs 9\.0 GiB"):
        rp.inspect(tmp_path / name)
