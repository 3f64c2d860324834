"""Any cut or changed input gives frames, samples or the product's own error. benchmarks/fuzz.py searches further."""

from contextlib import suppress
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from parsers import PARSERS

from radioprint import RadioprintError

WORDS = st.sampled_from([b"-", b"0", b"9" * 20, b"1e999", b"null", b"[]", b'"', b"\n", b"\0" * 4, b"\xff" * 4])


@cache
def seeds(name):
    return PARSERS[name].seeds()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@pytest.mark.parametrize("name", PARSERS)
def test_sound_inputs_are_read(name, folder):
    assert all(PARSERS[name].run(seed, folder) > 0 for seed in seeds(name))


@pytest.mark.parametrize("name", PARSERS)
@given(data=st.data())
def test_any_changed_input_is_read_or_refused(name, folder, data):
    content = bytearray(seeds(name)[data.draw(st.integers(0, len(seeds(name)) - 1))])
    places = st.integers(0, len(content)) | st.integers(0, 200)
    changes = st.lists(st.tuples(places, st.booleans(), st.binary(min_size=1, max_size=4) | WORDS), max_size=4)
    for place, overwrite, added in data.draw(changes):
        content[place : place + overwrite * len(added)] = added
    with suppress(RadioprintError):
        assert PARSERS[name].run(bytes(content[: data.draw(st.none() | places)]), folder) >= 0
