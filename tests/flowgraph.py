"""A GNU Radio flowgraph that plays a file into a ZMQ PUB sink without end. It needs GNU Radio's own Python.

python3 flowgraph.py FILE PORT RATE [tags] [key] [vectors]
"""

import sys

import pmt
from gnuradio import blocks, gr, zeromq

path, port, rate, *options = sys.argv[1:]
length = 8 if "vectors" in options else 1
size = gr.sizeof_gr_complex * length
values = [
    pmt.make_tuple(pmt.from_uint64(1 << 40), pmt.from_double(0.25)),  # as UHD's rx_time
    pmt.dict_add(pmt.make_dict(), pmt.intern("gain"), pmt.from_long(-(1 << 40))),
    pmt.init_c32vector(3, [1j, 2, 3]),
    pmt.init_u8vector(5, [1, 2, 3, 4, 5]),
    pmt.init_f64vector(1, [1.5]),
    pmt.cons(pmt.from_complex(1j), pmt.from_long(3)),
    pmt.make_vector(2, pmt.PMT_T),
]
key = "air" if "key" in options else ""
graph, adder = gr.top_block(), blocks.add_cc(length)
sink = zeromq.pub_sink(gr.sizeof_gr_complex, length, f"tcp://127.0.0.1:{port}", 100, "tags" in options, -1, key)
graph.connect(blocks.file_source(size, path, True), adder, blocks.throttle(size, float(rate) / length), sink)
for number, value in enumerate(values):  # each adds zeros, and its tags
    graph.connect(blocks.tags_strobe(size, value, 3000 // length + number, pmt.intern("note")), (adder, 1 + number))
graph.run()
