import subprocess
import sys

import numpy as np
import pytest
from csi_builders import channels, subcarriers, write_deepcrf
from csi_reading import gather, read, read_one

from radioprint.capture.csi import arrays, from_array, open_csi
from radioprint.errors import RadioprintError


def frames_of(csi, **options):
    return gather(from_array(csi, **options))[0][0]


@pytest.mark.parametrize("count", [52, 56, 114, 242])
def test_usual_counts_get_standard_numbers(count):
    assert np.array_equal(frames_of(channels(2, count)).subcarriers, subcarriers(count))


@pytest.mark.parametrize(("count", "numbers"), [(4, [-2, -1, 1, 2]), (5, [-2, -1, 1, 2, 3])])
def test_other_counts_are_numbered_around_the_centre(count, numbers):
    assert frames_of(channels(2, count)).subcarriers.tolist() == numbers


@pytest.mark.parametrize(("size", "count"), [(64, 52), (64, 56), (128, 114), (256, 242)])
@pytest.mark.parametrize("ascending", [True, False])
def test_a_whole_fft_loses_guard_and_dc(size, count, ascending):
    csi, bins = channels(5, count), np.zeros((5, size), complex)
    bins[:, subcarriers(count) + ascending * size // 2] = csi
    assert np.array_equal(frames_of(bins).csi, csi)


def test_given_numbers_are_sorted_and_lose_dc():
    frames = frames_of([[1j, 2j, 3j, 4j]], subcarriers=[0, 1, 2, -1])
    assert (frames.subcarriers.tolist(), frames.csi.tolist()) == ([-1, 1, 2], [[4j, 2j, 3j]])


def test_dead_chains_and_empty_frames_are_dropped():
    csi = channels(5, 52, chains=(2,))
    csi[0, 1] *= 1e-3
    csi[1], csi[2, :, 3], csi[3, 0, 0] = 0, np.nan, np.inf
    (frames,), skipped = gather(from_array(csi, frequency=np.arange(5)))
    assert skipped == {"CSI all zero": 1, "CSI not finite": 1}
    assert (frames.index.tolist(), frames.chain.tolist()) == ([0, 3, 4, 4], [0, 1, 0, 1])
    assert frames.frequency.tolist() == [0, 3, 4, 4]


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_scale_does_not_make_a_chain_dead(scale):
    assert len(frames_of(scale * channels(3, 52)).csi) == 3


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npz_reads_in_blocks(tmp_path, monkeypatch, save, order):
    monkeypatch.setattr(arrays, "BLOCK_VALUES", 400)
    csi = channels(10, 52, chains=(2,))
    save(tmp_path / "a.npz", csi=np.asarray(csi, order=order), frequency=2.4e9)
    frames = read_one(tmp_path / "a.npz")
    assert np.array_equal(frames.csi, csi.reshape(20, 52))
    assert np.array_equal(frames.index, np.arange(20) // 2)
    assert set(frames.frequency) == {2.4e9}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"csi": np.ones((3, 52))}, "not complex"),
        ({"csi": np.array([{}])}, "not complex"),
        ({"csi": np.ones(52, complex)}, "shape"),
        ({"csi": np.ones((5, 30, 3), complex)}, "frames × chains × subcarriers"),
        ({"csi": channels(3, 52), "subcarriers": np.arange(50)}, "52 different"),
        ({"csi": channels(3, 52), "frequency": [1, 2]}, "frequency"),
    ],
)
def test_unusable_npz_is_explained(tmp_path, content, message):
    np.savez(tmp_path / "a.npz", **content)
    with pytest.raises(RadioprintError, match=rf"a\.npz.*{message}"):
        open_csi(str(tmp_path / "a.npz"))


def test_bandwidth_settles_what_an_array_cannot_say(tmp_path):
    np.savez(tmp_path / "a.npz", csi=channels(3, 30))
    assert [read_one(tmp_path / "a.npz", bandwidth=width).subcarriers[-1] for width in (20, 40)] == [28, 58]
    with pytest.raises(RadioprintError, match="not 80 MHz"):
        read(tmp_path / "a.npz", bandwidth=80)


@pytest.mark.parametrize(
    ("name", "device", "session"),
    [
        ("mt7601c1_d3.mat", "mt7601c1", "P1"),
        ("CSI_ar9271c7_d10.MAT", "ar9271c7", "P2"),
        ("8811cuc1p1.mat", "8811cuc1", "P5"),
        ("ax200c1-mobilenlos.mat", "ax200c1", "P9"),
        ("mine_p1.mat", None, None),
    ],
)
def test_deepcrf(tmp_path, name, device, session):
    csi = channels(4, 52, chains=(3,))
    write_deepcrf(tmp_path / name, csi)
    capture = open_csi(str(tmp_path / name))
    assert (capture.device, capture.session) == (device, session)
    assert np.array_equal(read_one(tmp_path / name).csi, csi.reshape(12, 52))


def test_deepcrf_of_another_shape_is_explained(tmp_path):
    write_deepcrf(tmp_path / "a.mat", channels(4, 30))
    with pytest.raises(RadioprintError, match="not 52 subcarriers"):
        open_csi(str(tmp_path / "a.mat"))


def test_importing_loads_no_heavy_library():
    code = "import sys, radioprint.capture.csi; print({'h5py', 'csiread', 'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
