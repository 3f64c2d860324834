"""What both simulators promise: the same take from the same seed, clear refusals, and no file overwritten."""

from functools import partial

import numpy as np
import pytest

from radioprint.errors import RadioprintError
from radioprint.simulate import simulate_csi, simulate_iq, write_csi, write_iq


@pytest.mark.parametrize(
    ("simulate", "field"), [(partial(simulate_iq, packets=1), "samples"), (partial(simulate_csi, frames=3), "csi")]
)
def test_a_take_depends_on_the_seed_and_not_on_the_counts(simulate, field):
    def takes(**settings):
        return {(each.session, each.device, each.take): getattr(each, field) for each in simulate(**settings)}

    few = takes(radios=2, sessions=2, recordings=1)
    many = takes(radios=3, sessions=3, recordings=2)
    reseeded = takes(radios=2, sessions=2, recordings=1, seed=1)
    assert len({values.tobytes() for values in many.values()}) == 18
    for key, values in few.items():
        assert np.array_equal(values, many[key])
        assert not np.array_equal(values, reseeded[key])


@pytest.mark.parametrize(
    ("write", "settings", "message"),
    [
        (write_iq, {"waveform": "zigbee"}, "'zigbee'. Use one of wifi, lora, 5g"),
        (write_iq, {"radios": 0}, "radios is 0.*Use 1 or more"),
        (write_iq, {"sessions": -1}, "sessions is -1"),
        (write_iq, {"packets": 0}, "packets is 0"),
        (write_iq, {"seed": -1}, "seed is -1.*Use 0 or more"),
        (write_csi, {"recordings": 0}, "recordings is 0"),
        (write_csi, {"frames": 0}, "frames is 0"),
        (write_csi, {"sessions": 10}, "Use 9 or fewer"),
        (write_csi, {"seed": -1}, "seed is -1"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, write, settings, message):
    with pytest.raises(RadioprintError, match=message):
        write(tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("simulate", [simulate_iq, simulate_csi])
def test_bad_arguments_are_refused_at_the_call_not_at_the_first_take(simulate):
    with pytest.raises(RadioprintError, match="radios is 0"):
        simulate(radios=0)


@pytest.mark.parametrize("write", [write_iq, write_csi])
@pytest.mark.parametrize(
    ("target", "message"), [(".", "not empty"), ("notes.txt", "not a folder"), ("notes.txt/out", "cannot write")]
)
def test_a_users_files_are_left_alone(tmp_path, write, target, message):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(RadioprintError, match=message):
        write(tmp_path / target)
    assert list(tmp_path.iterdir()) == [notes]
    assert notes.read_text() == "mine"
