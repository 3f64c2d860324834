import numpy as np
import pytest
from csi_builders import ESP32_HEADER, channels, esp32_line, esp32_log, subcarriers
from csi_reading import read, read_one

from radioprint.errors import RadioprintError

CSI = channels(4, 52)
LINES = esp32_log(CSI).decode().splitlines()[1:]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "serial.log"


def placed(csi, size, zero):
    values = np.zeros(size, complex)
    values[zero + subcarriers(len(csi))] = csi
    return values


@pytest.mark.parametrize("style", ["esp-csi", "tool"])
@pytest.mark.parametrize(("count", "kind", "megahertz"), [(52, "legacy", 2437), (56, "HT", 2437), (114, "HT", 2447)])
def test_column_sets_and_fields(path, style, count, kind, megahertz):
    csi = channels(2, count)
    frames = read_one(path, esp32_log(csi, ["02:00:00:00:00:01", "0A:00:00:00:00:FF"], style=style))
    assert np.array_equal(frames.csi, csi)
    assert (frames.kind, set(frames.frequency), frames.time.tolist()) == (kind, {megahertz * 1e6}, [0, 0.01])
    assert frames.sender.tolist() == [0x020000000001, 0x0A00000000FF]


@pytest.mark.parametrize(
    ("count", "fields", "columns"),
    [
        (52, [(64, 32)], {"secondary": 1}),
        (52, [(64, 32)], {"secondary": 0}),
        (52, [(64, 0)], {"secondary": 2}),
        (56, [None, (64, 32)], {"mode": 1, "secondary": 2}),
        (56, [None, (64, 0), (64, 0)], {"mode": 1}),
        (56, [None, (63, 32), (63, 32)], {"mode": 1, "secondary": 2}),
        (56, [None, (62, 30), (62, 30)], {"mode": 1, "secondary": 1}),
        (114, [None, (121, 0), (121, 0)], {"mode": 1, "wide": 1, "secondary": 1}),
        (52, [(64, 32)], {"style": "c6"}),
        (56, [(64, 32)], {"style": "c6"}),
        (56, [(64, 32), (64, 32)], {"style": "c6"}),
        (114, [(128, 64)], {"style": "c6"}),
        (114, [(128, 64), (128, 64)], {"style": "c6"}),
        (242, [(256, 128)], {"style": "c6"}),
        (56, [(57, 28)], {"style": "c6"}),
        (114, [(117, 58)], {"style": "c6"}),
        (242, [(245, 122)], {"style": "c6"}),
    ],
)
def test_orders_of_the_list(path, count, fields, columns):
    csi, legacy = channels(1, count)[0], placed(channels(1, 52, seed=1)[0], 64, 32)
    values = np.concatenate([legacy if field is None else placed(csi, *field) for field in fields])
    assert np.array_equal(read_one(path, esp32_line(values, **columns).encode()).csi, [csi])


@pytest.mark.parametrize("columns", [{"first_word": 1}, {"style": "tool"}])
def test_an_invalid_first_word_is_replaced(path, columns):
    values = placed(CSI[0], 64, 0)
    values[:2] = -80 + 83j, 4j
    assert np.abs(read_one(path, esp32_line(values, **columns).encode()).csi - CSI[0]).max() < 3


@pytest.mark.parametrize(
    "text",
    [
        "ets Jun  8 2016\r\n\x1b[0;32mI (312) wifi: [mode] sta\x1b[0m\r\n\xff\0\r\n" + "\r\n".join(LINES),
        "\n".join(f"[12:00:0{number}.123] -> {line},1700000000.5" for number, line in enumerate(LINES)),
        "".join(LINES),
        "\r".join(line.replace(",", ", ") for line in LINES),
        "\n".join(line[: line.index('"')].replace(",", ";") + line[line.index('"') :] for line in LINES),
        "\n".join(f"CSI_DATA,02:00:00:00:00:01,-40,{line[line.index('[') :]}" for line in LINES),
        "\n".join(
            [ESP32_HEADER.replace(",rate,", ",a,b,c,d,"), *(line.replace(",11,", ",1,1,1,1,", 1) for line in LINES)]
        ),
    ],
    ids=["boot noise", "time stamps", "no line ends", "spaces", "semicolons", "few columns", "own header"],
)
def test_logs_as_people_save_them(path, text):
    assert np.array_equal(read_one(path, text.encode()).csi, CSI)


@pytest.mark.parametrize(
    "broken",
    [
        LINES[1][:200] + "\n",
        LINES[1][:200],
        LINES[1][:20],
        LINES[1][5:] + "\n",
        LINES[1][:150] + LINES[1][190:] + "\n",
        LINES[1][:40] + LINES[1][55:] + "\n",
        LINES[1].replace(",0" * 20 + ",", ",0" * 19 + ",3-4,") + "\n",
        LINES[1].replace(",0" * 20 + ",", ",0" * 19 + ",12345678,") + "\n",
        LINES[1].replace(",0" * 20 + ",", ",0" * 19 + ",I (5) wifi: 0,") + "\n",
        LINES[1][: LINES[1].index("[")] + "[]\n",
    ],
    ids=["end", "joined", "joined early", "start", "values", "columns", "sign", "digits", "message", "empty"],
)
def test_a_broken_line_loses_only_itself(path, broken):
    (frames,), skipped = read(path, f"{LINES[0]}\n{broken}{LINES[2]}\n{LINES[3]}\n".encode())
    assert np.array_equal(frames.csi, CSI[[0, 2, 3]])
    assert (frames.index.tolist(), skipped) == ([0, 1, 2], {"broken line": 1})


@pytest.mark.parametrize("text", [ESP32_HEADER, LINES[0][:200]])
def test_a_log_with_no_whole_line_is_explained(path, text):
    with pytest.raises(RadioprintError, match=r"serial\.log: holds no readable ESP32 frames"):
        read(path, text.encode())


def test_a_log_saved_again_by_a_spreadsheet_keeps_its_columns(path):
    header = ESP32_HEADER.replace("_", " ").title()
    frames = read_one(
        path, "\r\n".join([header, *(line.replace(",-97,0,6,", ",-97.0,0.0,6.0,") for line in LINES)]).encode()
    )
    assert (frames.frequency.tolist(), frames.time.tolist()) == ([2437e6] * 4, [0, 0.01, 0.02, 0.03])
