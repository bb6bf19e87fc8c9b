"""stream_anomaly against the scores that the Numenta Anomaly Benchmark publishes."""

import csv
import os
from pathlib import Path

from stream_anomaly_support import MODES, ROOT, AnomalyTest
from support import main, skip

NAB = Path(os.environ.get("HOSTSTREAM_NAB", ROOT.parent / "shared/data/nab"))
PREFIX = "windowedGaussian_"
PUBLISHED = sorted(NAB.glob(f"{PREFIX}*.csv"))


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


class Published(AnomalyTest):
    def test_every_row_has_its_published_score_in_both_modes(self):
        inputs = [path.with_name(path.name.removeprefix(PREFIX)) for path in PUBLISHED]
        wanted = [
            (path.stem, answer["timestamp"], row["value"], float(answer["anomaly_score"]))
            for path, answers in zip(inputs, PUBLISHED, strict=True)
            for row, answer in zip(read(path), read(answers), strict=True)
        ]
        for mode in MODES:
            with self.subTest(mode):
                self.expect_rows(self.rows(mode, *inputs), wanted)


if __name__ == "__main__":
    if not PUBLISHED:
        skip(f"there is no {PREFIX}*.csv in {NAB}; set HOSTSTREAM_NAB")
    main()
