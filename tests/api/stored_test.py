"""What version 1.0 stored still opens in the documented way, and today's writers store the same.

recording.npy came from record.cpp. message.json is a message of `stream_demo --count 3`, as a
server gave it back, with the data in hexadecimal.
"""

import json
import unittest
from pathlib import Path

import numpy as np
from running import BIN, Case

HERE = Path(__file__).parent
RECORD = np.dtype(
    [
        ("flag", "?"),
        ("count", "<i8"),
        ("colour", "<u2"),
        ("name", "S5"),
        ("matrix", "<f8", (2, 2)),
        ("bytes", "u1", (3,)),
        ("point", [("x", "<f4"), ("tag", "i1")]),
        ("wave", "<c8"),
        ("exact", "<c16"),
    ],
    align=True,
)
RECORDS = np.zeros(2, RECORD)
RECORDS[0] = (True, -1, 700, b"ab", [[1, 2], [3, 4]], [7, 8, 9], (1.5, -2), 3 - 4j, 5 + 6j)
VALUE = np.dtype([("number", "<u8"), ("producer", "<u4"), ("checksum", "<u4")])
ROW = np.dtype([("series", "S64"), ("timestamp", "S48"), ("value", "<f8"), ("score", "<f8")])


class Stored(Case):
    def output(self, program, *flags, stdin=""):
        self.command(BIN / program, "--backend=cpu", "--output=out.npy", *flags, stdin=stdin)
        return np.load(self.folder / "out.npy", mmap_mode="r")

    def check(self, records, wanted):
        self.assertEqual(records.dtype, wanted.dtype)
        np.testing.assert_array_equal(records, wanted)

    def test_an_old_recording_and_a_new_one_hold_the_same(self):
        self.command(BIN / "hoststream_api_record", "new.npy")
        for path in [HERE / "recording.npy", self.folder / "new.npy"]:
            self.assertEqual(path.read_bytes()[:8], b"\x93NUMPY\x01\x00")
            self.check(np.load(path, mmap_mode="r"), RECORDS)

    def test_an_old_message_holds_what_stream_demo_stores_now(self):
        message = json.loads((HERE / "message.json").read_text())
        headers, partition = message["headers"], message["subject"].rsplit(".", 1)[1]
        producer, first = headers["Hoststream-Producer"], int(headers["Hoststream-Sequence"])
        self.assertEqual((headers["Hoststream-Format"], first), ("1", 0))
        self.assertEqual(headers["Nats-Msg-Id"], f"{producer}.{partition}.{first}")
        dtype = np.lib.format.descr_to_dtype(json.loads(headers["Hoststream-Fields"]))
        records = np.frombuffer(bytes.fromhex(message["data"]), dtype)
        self.assertEqual((dtype, records["number"].tolist()), (VALUE, [0, 1, 2]))
        # How a count is shared among producers may change, but not the first value of the first.
        now = self.output("stream_demo", "--count=1000")
        self.check(now[(now["producer"] == 0) & (now["number"] == 0)], records[:1])

    def test_a_search_stores_plain_offsets(self):
        flags = ["--workload=search", "--input=-", "--pattern=b"]
        self.check(self.output("stream_demo", *flags, stdin="aab"), np.array([2], "<u8"))

    def test_stream_anomaly_stores_rows(self):
        rows = self.output("stream_anomaly", stdin="timestamp,value\na,1\nb,3\n")
        self.check(rows, np.array([("stdin", "a", 1, 0), ("stdin", "b", 3, 1)], ROW))


if __name__ == "__main__":
    unittest.main()
