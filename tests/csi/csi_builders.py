"""Writers for each capture tool's layout. They return the file's bytes, and share no code with the readers."""

import struct

import numpy as np

SENDER = "02:00:00:00:00:01"
_SPANS = {52: (1, 26), 56: (1, 28), 114: (2, 58), 242: (2, 122)}


def subcarriers(count):
    """The standard numbers of 52, 56, 114 or 242 subcarriers."""
    upper = np.arange(_SPANS[count][0], _SPANS[count][1] + 1)
    return np.r_[-upper[::-1], upper]


def channels(frames, count, *, chains=(), peak=100, seed=0):
    """Smooth three-path channels of shape (frames, *chains, count), rounded to integers of at most `peak`."""
    rng = np.random.default_rng(seed)
    tones = subcarriers(count) if count in _SPANS else np.arange(count)
    shape = (frames, *chains, 3, 1)
    paths = np.exp(2j * np.pi * (rng.random(shape) + tones * rng.uniform(-0.02, 0.02, shape)))
    return np.round(peak * (paths * [[0.65], [0.2], [0.1]]).sum(axis=-2))


def _addresses(senders, frames):
    senders = [senders] * frames if isinstance(senders, str) else senders
    return [bytes.fromhex(sender.replace(":", "")) for sender in senders]


def _scaled(csi, limit):
    """Integer CSI that fits is kept as it is; any other is scaled to fill the range, frame by frame."""
    csi = np.asarray(csi, complex)
    largest = np.maximum(np.abs(csi.real), np.abs(csi.imag)).max(axis=-1, keepdims=True)
    if np.array_equal(csi, np.round(csi)) and largest.max(initial=0) <= limit:
        return csi
    return np.round(csi * limit / largest)


def _pairs(first, second, dtype):
    return np.stack([first, second], axis=-1).astype(dtype)


def _bits(fields):
    """(value, width) fields packed from the lowest bit up."""
    number = position = 0
    for value, width in fields:
        number |= (int(value) & (1 << width) - 1) << position
        position += width
    return number.to_bytes(-(-position // 8), "little")


def wifi_header(address, frame_control=0x88):
    """The start of an 802.11 frame."""
    return bytes([frame_control, 0, 0, 0]) + b"\xff" * 6 + address + bytes(8)


def pcap(packets, *, order="<", link=1, nanoseconds=False):
    """A pcap file with a packet every 10 ms."""
    magic, ticks = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    parts = [struct.pack(order + "I2H4I", magic, 2, 4, 0, 0, 1 << 18, link)]
    for number, packet in enumerate(packets):
        time = (1000 + number // 100, number % 100 * ticks // 100)
        parts += [struct.pack(order + "4I", *time, len(packet), len(packet)), packet]
    return b"".join(parts)


def nexmon_packets(csi, senders=SENDER, *, bins=None, centre=0, channel=36, chip=101, core=0, noise=0, seed=0):
    """Ethernet packets for frames × subcarriers, placed around bin `centre` of `bins`, with junk in the guard bins."""
    rng = np.random.default_rng(seed)
    csi = _scaled(csi, {3: 255, 106: 2047}.get(chip, 8000))
    bins = bins or {52: 64, 56: 64, 114: 128, 242: 256}[csi.shape[1]]
    spectrum = np.round(noise * rng.standard_normal((len(csi), bins, 2))).view(complex)[..., 0]
    spectrum[:, centre + subcarriers(csi.shape[1])] += csi
    if chip in (3, 106):
        mantissa, exponent = (9, 5) if chip == 3 else (12, 6)
        real, imaginary = (np.abs(part) + (part < 0) * 2 ** (mantissa - 1) for part in (spectrum.real, spectrum.imag))
        values = ((real * 2**mantissa + imaginary) * 2**exponent + 2**exponent - 3).astype("<u4")
    else:
        spectrum[:, [0, bins // 2 - 1, bins // 2, bins // 2 + 1]] = 7000 - 3000j
        values = _pairs(spectrum.real, spectrum.imag, "<i2")
    chanspec = channel | {64: 0x1000, 128: 0x1800, 256: 0x2000}[bins] | 0xC000 * (channel > 14)
    size = 18 + 4 * bins
    network = b"\xff" * 6 + b"NEXMON\x08\x00" + struct.pack(">2B3H2BH", 0x45, 0, 28 + size, 1, 0, 1, 17, 0)
    network += b"\x0a" * 4 + b"\xff" * 4 + struct.pack(">4H", 5500, 5500, 8 + size, 0)
    return [
        network
        + b"\x11\x11\xc8\x88"
        + address
        + struct.pack("<4H", 16 * n % 65536, core, chanspec, chip)
        + row.tobytes()
        for n, (row, address) in enumerate(zip(values, _addresses(senders, len(csi)), strict=True))
    ]


def nexmon_pcap(csi, senders=SENDER, **options):
    """A Nexmon capture of complex frames × subcarriers (52, 56, 114 or 242), with one address or one for each frame."""
    return pcap(nexmon_packets(csi, senders, **options))


ESP32_HEADER = (
    "type,id,mac,rssi,rate,sig_mode,mcs,bandwidth,smoothing,not_sounding,aggregation,stbc,fec_coding,sgi,noise_floor,"
    "ampdu_cnt,channel,secondary_channel,local_timestamp,ant,sig_len,rx_state,len,first_word,data"
)


def esp32_line(values, sender=SENDER, *, style="esp-csi", mode=0, wide=0, secondary=0, first_word=0, time=0):
    """One line for a list of complex values, with the columns of "esp-csi", "tool" (ESP32-CSI-Tool) or "c6"."""
    integers = [str(number) for number in _pairs(values.imag, values.real, int).ravel()]
    radio = f"{sender},-40,11,{mode},0,{wide},1,1,0,0,0,0,-97,0,6,{secondary},{time},0,83,0"
    if style == "tool":
        return f"CSI_DATA,STA,{radio},0,{time / 1e6:.6f},384,[{' '.join(integers)} ]"
    radio = f"{sender},-40,11,-96,32,4,6,{time},47,0" if style == "c6" else radio
    return f'CSI_DATA,7,{radio},{len(integers)},{first_word},"[{",".join(integers)}]"'


def esp32_log(csi, senders=SENDER, *, style="esp-csi"):
    """An ESP32 log of complex frames × subcarriers (52, 56 or 114), with one address or one for each frame."""
    csi = _scaled(csi, 127)
    count = csi.shape[1]
    size = 128 if count == 114 else 64
    values = np.zeros((len(csi), size), complex)
    values[:, subcarriers(count)] = csi
    if count > 52:  # the legacy field comes first
        legacy = np.zeros((len(csi), 64), complex)
        legacy[:, subcarriers(52) + 32 * (count == 114)] = csi[:, 2:54]
        values = np.hstack([legacy, values])
    options = {"style": style, "mode": int(count > 52), "wide": int(count == 114), "secondary": int(count == 114)}
    lines = [
        esp32_line(row, address.hex(":"), time=10_000 * number, **options)
        for number, (row, address) in enumerate(zip(values, _addresses(senders, len(csi)), strict=True))
    ]
    return "\n".join([ESP32_HEADER] * (style == "esp-csi") + lines + [""]).encode()


def intel5300_values(frame):
    """The packed form of receivers × streams × 30."""
    fields = []
    for tone in frame.transpose(2, 0, 1):
        fields += [(0, 3)] + [(part, 8) for value in tone.ravel() for part in (value.real, value.imag)]
    return _bits(fields)


def intel5300_records(csi, *, antennas=0b100100, wide=False, start=0):
    """A CSI record for each of frames × receivers × streams × 30."""
    records = []
    for number, frame in enumerate(csi):
        values, time = intel5300_values(frame), (start + 10_000 * number) % 2**32
        header = struct.pack("<IH2x2B5xB2H", time, number, *frame.shape[:2], antennas, len(values), 0x100 | wide << 11)
        records.append(struct.pack(">HB", 21 + len(values), 0xBB) + header + values)
    return records


def intel5300_packet(sender):
    """The record of a received packet."""
    return struct.pack(">HB", 25, 0xC1) + wifi_header(*_addresses(sender, 1))


def atheros_values(frame):
    """The packed form of receivers × streams × subcarriers."""
    return _bits((part, 10) for value in frame.T.ravel() for part in (value.imag, value.real))


def atheros_records(csi, senders=SENDER, *, order="<"):
    """A record for each of frames × receivers × streams × subcarriers; one without CSI if there are no receivers."""
    records = []
    for number, (frame, address) in enumerate(zip(csi, _addresses(senders, len(csi)), strict=True)):
        values, packet, (receivers, streams, tones) = atheros_values(frame), wifi_header(address), frame.shape
        fields = (10_000 * number, len(values), 2437, tones > 56, tones, receivers, streams, len(packet))
        records.append(struct.pack(order + "HQ2H3x4B4xH", 25 + len(values + packet), *fields) + values + packet)
    return records


def pilots_first(csi):
    """A legacy frame in the order of Intel's AX cards."""
    is_pilot = np.isin(subcarriers(52), (-21, -7, 7, 21))
    return np.concatenate([csi[..., is_pilot], csi[..., ~is_pilot]], axis=-1)


def feitcsi_records(csi, senders=SENDER, *, modulation=2):
    """A record for each of frames × receivers × streams × subcarriers."""
    records = []
    for number, (frame, address) in enumerate(zip(csi, _addresses(senders, len(csi)), strict=True)):
        values = _pairs(frame.real, frame.imag, "<i2").tobytes()
        fields = (len(values), *frame.shape, address, 10_000 * number, modulation << 8)
        records.append(struct.pack("<I42x2B4xI12x6s14x2I176x", *fields) + values)
    return records


def _segment(name, version, body):
    content = bytes([len(name) + 1]) + name + b"\0" + struct.pack("<H", version) + body
    return struct.pack("<I", len(content)) + content


def _card_values(frame, card):
    if card == 0x5300:
        return intel5300_values(frame)
    if card == 0x9300:
        return atheros_values(frame)
    if card == 0x1234:
        matrix = b"BBv2\x03" + struct.pack("<3Q", *frame.shape[::-1]) + b"CD\x40C" + frame.astype("<c16").tobytes()
        return subcarriers(frame.shape[-1]).astype("<i2").tobytes() + matrix
    return _pairs(frame.imag, frame.real, "<i2").tobytes()


def picoscenes_records(csi, senders=SENDER, *, card=0x2100, frame_format=1, bandwidth=20, version=4, frame_version=1):
    """A record for each of frames × receivers × streams × subcarriers, with segments of the given version."""
    records = []
    for number, (frame, address) in enumerate(zip(csi, _addresses(senders, len(csi)), strict=True)):
        basic = struct.pack("<HQ", card, 10_000 * number) + struct.pack("<Q", 10**7 * number) * (version >= 4)
        basic += struct.pack("<h19x", 2437)
        values = _card_values(frame, card)
        body = struct.pack("<H", card) + b"\x44" * (version >= 4)
        body += struct.pack(
            "<bH2QIH3B", frame_format, bandwidth, 2437 * 10**6, 20 * 10**6, 312_500, *frame.shape[::-1], 0
        )
        body += (
            b"\x01\0" * (version >= 3) + b"\x24" + b"\0\0" * (version >= 2) + struct.pack("<I", len(values)) + values
        )
        packet = wifi_header(address)
        content = struct.pack("<IHB", 0x20150315, frame_version, 4) + b"\x01\0" * (frame_version > 1)
        content += _segment(b"RxSBasic", version, basic) + _segment(b"ExtraInfo", 1, bytes(12))
        content += _segment(b"CSI", version, body) + _segment(b"LegacyCSI", version, bytes(60))
        content += struct.pack("<I", len(packet)) * (frame_version > 1) + packet
        records.append(struct.pack("<I", len(content)) + content)
    return records


def write_deepcrf(path, csi):
    """Save frames × chains × 52 as MATLAB v7.3 saves a variable of 52 × chains × frames."""
    import h5py

    with h5py.File(path, "w", userblock_size=512) as file:
        file["CSI"] = np.ascontiguousarray(csi, complex).view([("real", "<f8"), ("imag", "<f8")])
        file["CSI"].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
