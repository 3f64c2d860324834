import os
from pathlib import Path

import pytest
from hypothesis import settings
from signals import write_cards, write_sensors

import radioprint as rp

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's recordings, which the project cannot ship."""
    folder = Path(os.environ.get("RADIOPRINT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real recordings: set RADIOPRINT_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def sensors(tmp_path_factory):
    return write_sensors(tmp_path_factory.mktemp("sensors"))


@pytest.fixture(scope="session")
def cards(tmp_path_factory):
    return write_cards(tmp_path_factory.mktemp("cards"))


@pytest.fixture(scope="session")
def sensor_model(sensors):
    return rp.train(sensors)


@pytest.fixture(scope="session")
def model_file(sensor_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "lab.radioprint"
    sensor_model.save(path)
    return path
