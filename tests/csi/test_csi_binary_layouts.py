import csi_builders as build
import numpy as np
import pytest
from csi_builders import channels
from csi_reading import read, read_one

from radioprint.capture.csi import records
from radioprint.errors import RadioprintError

SENDERS = ["02:00:00:00:00:01", "f2:00:00:00:00:02", "02:00:00:00:00:01"]
ADDRESSES = [0x020000000001, 0xF20000000002, 0x020000000001]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "capture"


@pytest.mark.parametrize(("count", "kind", "width"), [(52, "legacy", 20), (56, "HT", 20), (114, "HT", 40)])
@pytest.mark.parametrize("chip", [1, 101, 0xA6DC])
def test_nexmon(path, count, kind, width, chip):
    csi = channels(3, count)
    frames = read_one(path, build.nexmon_pcap(csi, SENDERS, chip=chip, core=2))
    assert np.array_equal(frames.csi, csi)
    assert (frames.kind, frames.bandwidth, frames.sender.tolist()) == (kind, width, ADDRESSES)
    assert (set(frames.chain), set(frames.frequency)) == ({2}, {5180e6})


@pytest.mark.parametrize(("chip", "peak", "gain"), [(3, 255, 8), (106, 2047, 1)])
def test_nexmon_floats(path, chip, peak, gain):
    csi = channels(3, 56, peak=peak)
    assert np.array_equal(read_one(path, build.nexmon_pcap(csi, chip=chip)).csi, gain * csi)


@pytest.mark.parametrize(("order", "link", "nanoseconds"), [(">", 1, False), ("<", 1, True), ("<", 113, False)])
def test_nexmon_pcap_kinds_and_other_traffic(path, order, link, nanoseconds):
    csi = channels(3, 52)
    packets = [bytes(2 * (link == 113)) + packet + bytes(4) for packet in build.nexmon_packets(csi)]
    content = build.pcap([bytes(300), *packets, bytes(42)], order=order, link=link, nanoseconds=nanoseconds)
    frames = read_one(path, content)
    assert np.array_equal(frames.csi, csi)
    assert frames.time == pytest.approx([1000.01, 1000.02, 1000.03], abs=1e-6)


def test_nexmon_keeps_formats_and_widths_apart_in_a_wide_capture(path):
    sent = [(52, -96), (56, 32), (114, 64), (242, 0)]
    kinds = [build.nexmon_packets(channels(20, n, peak=900), bins=256, centre=c, channel=42, noise=20) for n, c in sent]
    layouts, _ = read(path, build.pcap([packet for turn in zip(*kinds, strict=True) for packet in turn]))
    assert [(f.kind, f.bandwidth, set(f.frequency / 1e6)) for f in layouts] == [
        ("legacy", 20, {5180}),
        ("HT", 20, {5220}),
        ("HT", 40, {5230}),
        ("VHT", 80, {5210}),
    ]
    assert [frames.index.tolist() for frames in layouts] == [list(range(first, 80, 4)) for first in range(4)]


@pytest.mark.parametrize(("count", "bins", "centre"), [(52, 64, 0), (56, 64, 0), (56, 256, 32), (242, 256, 0)])
def test_nexmon_layout_holds_in_noise(path, count, bins, centre):
    content = build.nexmon_pcap(channels(500, count, peak=900), bins=bins, centre=centre, noise=100)  # 13 dB
    assert read_one(path, content).csi.shape == (500, count)


def test_nexmon_acknowledgements_name_no_sender(path):
    packets = build.nexmon_packets(channels(2, 52))
    packets[1] = packets[1].replace(b"\x11\x11\xc8\x88", b"\x11\x11\xc8\xd4")
    assert read_one(path, build.pcap(packets)).sender.tolist() == [ADDRESSES[0], -1]


@pytest.mark.parametrize(
    ("content", "bandwidth", "message"),
    [
        (build.pcap([bytes(100)]), None, "no readable Nexmon frames.*tcpdump"),
        (b"\n\r\r\n\x1c\0\0\0\x4d\x3c\x2b\x1a", None, "pcapng.*editcap"),
        (build.nexmon_pcap(channels(2, 52), bins=256, centre=32), 20, "80 MHz wide, not 20 MHz"),
        (b"".join(build.intel5300_records(channels(2, 30, chains=(1, 1)))), 40, "20 MHz wide, not 40 MHz"),
        (b"".join(build.picoscenes_records(channels(2, 56, chains=(1, 1)), version=9)), None, "version 9"),
        (b"".join(build.picoscenes_records(channels(2, 56, chains=(1, 1)), card=7)), None, "unsupported card"),
    ],
    ids=["other traffic", "pcapng", "Nexmon width", "Intel width", "segment version", "card"],
)
def test_unusable_captures_are_explained(path, content, bandwidth, message):
    with pytest.raises(RadioprintError, match=f"capture: .*{message}"):
        read(path, content, bandwidth=bandwidth)


@pytest.mark.parametrize("chains", [(1, 1), (2, 1), (3, 3)])
@pytest.mark.parametrize("wide", [False, True])
def test_intel5300(path, chains, wide):
    csi = channels(3, 30, chains=chains)
    frames = read_one(path, build.intel5300_records(csi, wide=wide, start=2**32 - 15_000))
    assert np.array_equal(frames.csi, csi.reshape(-1, 30))
    assert (frames.bandwidth, frames.subcarriers[-1], set(frames.sender)) == (20 << wide, 58 if wide else 28, {-1})
    assert np.diff(np.unique(frames.time)) == pytest.approx([0.01, 0.01])


def test_intel5300_frames_stay_in_order_as_antennas_and_streams_change(path):
    one, two = channels(2, 30, chains=(3, 1)), channels(2, 30, chains=(3, 2))
    first = build.intel5300_records(one[:, [1, 2, 0]], antennas=0b001001)
    second = build.intel5300_records(two)
    frames = read_one(path, [first[0], second[0], first[1], second[1]])
    assert np.array_equal(frames.csi, np.vstack([part.reshape(-1, 30) for part in (one[0], two[0], one[1], two[1])]))
    assert frames.chain[:9].tolist() == [0, 1, 2, 0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("block_bytes", [50, 1 << 20])
def test_intel5300_senders_come_from_logged_packets(path, monkeypatch, side, block_bytes):
    monkeypatch.setattr(records, "BLOCK_BYTES", block_bytes)
    pairs = zip(
        map(build.intel5300_packet, SENDERS), build.intel5300_records(channels(3, 30, chains=(1, 1))), strict=True
    )
    assert read_one(path, [record for pair in pairs for record in pair[::side]]).sender.tolist() == ADDRESSES


@pytest.mark.parametrize(("order", "flag"), [("<", b""), (">", b""), ("<", b"\0"), (">", b"\xff")])
@pytest.mark.parametrize(("count", "chains"), [(56, (3, 2)), (114, (1, 1))])
def test_atheros(path, order, flag, count, chains):
    csi = channels(3, count, chains=chains, peak=511)
    empty = build.atheros_records(np.zeros((1, 0, 0, 0)), order=order)
    (frames,), skipped = read(path, [flag, *empty, *build.atheros_records(csi, SENDERS, order=order)])
    assert skipped == {"no CSI": 1}
    assert np.array_equal(frames.csi, csi.reshape(-1, count))
    assert np.array_equal(frames.sender, np.repeat(ADDRESSES, np.prod(chains)))
    assert set(frames.frequency) == {2437e6}


@pytest.mark.parametrize(
    ("modulation", "count", "kind", "width"),
    [(1, 52, "legacy", 20), (2, 114, "HT", 40), (3, 242, "VHT", 80), (4, 242, "HE", 20), (4, 1992, "HE", 160)],
)
def test_feitcsi(path, modulation, count, kind, width):
    csi = channels(3, count, chains=(2, 1))
    sent = build.pilots_first(csi) if count == 52 else csi
    frames = read_one(path, build.feitcsi_records(sent, SENDERS, modulation=modulation))
    assert np.array_equal(frames.csi, csi.reshape(-1, count))
    assert (frames.kind, frames.bandwidth, frames.sender[::2].tolist()) == (kind, width, ADDRESSES)


def test_intel_ax_padding_is_cut_and_empty_pilots_are_filled(path):
    csi = channels(2, 484, chains=(1, 1), peak=1000)
    sent = np.insert(csi, [242] * 14, 5, axis=-1)
    sent[..., [19, 47]] = 0
    assert np.abs(read_one(path, build.feitcsi_records(sent, modulation=3)).csi - csi[:, 0, 0]).max() < 10


@pytest.mark.parametrize("version", [1, 2, 3, 4])
@pytest.mark.parametrize(("card", "count"), [(0x2000, 56), (0x5300, 30), (0x9300, 56), (0x1234, 56)])
def test_picoscenes_versions_and_cards(path, version, card, count):
    csi = channels(3, count, chains=(3, 2))
    frames = read_one(path, build.picoscenes_records(csi, SENDERS, card=card, version=version))
    assert np.array_equal(frames.csi, csi.reshape(-1, count))
    assert (frames.kind, frames.bandwidth, frames.subcarriers[-1]) == ("HT", 20, 28)
    assert (frames.sender[::6].tolist(), set(frames.frequency)) == (ADDRESSES, {2437e6})
    assert frames.time[::6] == pytest.approx([0, 0.01, 0.02])


@pytest.mark.parametrize("frame_version", [1, 2])
def test_picoscenes_mixed_formats(path, frame_version):
    legacy, wide = channels(3, 52, chains=(1, 1)), channels(1, 242, chains=(1, 1))
    sent = build.picoscenes_records(build.pilots_first(legacy), SENDERS, frame_format=0, frame_version=frame_version)
    sent[1:1] = build.picoscenes_records(wide, frame_format=2, bandwidth=80, frame_version=frame_version)
    (first, second), _ = read(path, sent)
    assert np.array_equal(first.csi, legacy[:, 0, 0])
    assert (first.index.tolist(), first.sender.tolist()) == ([0, 2, 3], ADDRESSES)
    assert (second.kind, second.bandwidth, second.index.tolist()) == ("VHT", 80, [1])
