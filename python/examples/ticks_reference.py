"""The made-up market of the ticks examples, and the bars that DuckDB makes of it.

Usage: ticks_reference.py BARS.npy|BARS.parquet SECONDS TICKS_A_MILLISECOND
It checks a file of bars against DuckDB's, and prints DuckDB's rate.
"""

import sys
import time
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

SYMBOLS, PARTITIONS = 4096, 32
TICK = np.dtype([(name, "u4") for name in ("millisecond", "symbol", "price", "size")])
BAR_FIELDS = ("second", "symbol", "open", "high", "low", "close", "ticks", "volume")
BAR = np.dtype([(name, "u4") for name in BAR_FIELDS])
QUERY = """
    SELECT millisecond // 1000 AS second, symbol, arg_min(price, place) AS open, max(price) AS high,
           min(price) AS low, arg_max(price, place) AS close, count(*) AS ticks, sum(size) AS volume
    FROM market GROUP BY ALL ORDER BY second, symbol
"""


def make_ticks(partition: int, first: int, count: int, each: int) -> NDArray[Any]:
    """A partition's ticks from the one numbered `first` on, as apps/examples/ticks makes them."""
    numbers = np.arange(first, first + count)
    mixed = numbers.astype("u4") * np.uint32(0x9E3779B1) + np.uint32(partition)
    random = (mixed ^ mixed >> 15) * np.uint32(0x2C1B3C6D)
    made = np.empty(count, TICK)
    made["millisecond"] = numbers // each
    made["symbol"] = (random >> 25) * PARTITIONS + partition
    spike = 2000 * (random & 0xFFFF0 == 0)
    made["price"] = 10_000 + made["symbol"] + (random >> 17 & 127) + spike
    made["size"] = 1 + (random >> 8 & 15)
    return made


def duckdb_bars(seconds: int, each: int) -> tuple[NDArray[Any], float]:
    """The bars, and the ticks a second at which DuckDB makes them from a table of its own."""
    connection, parts, spent = duckdb.connect(), [], 0.0
    count = 1000 * each
    for second in range(seconds):  # One at a time, so that the ticks need not all be in memory.
        ticks = np.concatenate(
            [make_ticks(p, second * count, count, each) for p in range(PARTITIONS)]
        )
        columns = {name: ticks[name].copy() for name in TICK.names or ()}
        connection.register("made", columns | {"place": np.arange(len(ticks), dtype="u4")})
        connection.execute("CREATE OR REPLACE TABLE market AS FROM made")
        start = time.perf_counter()
        parts.append(connection.execute(QUERY).fetchnumpy())
        spent += time.perf_counter() - start
    return np.concatenate([as_bars(part) for part in parts]), seconds * count * PARTITIONS / spent


def as_bars(columns: dict[str, Any]) -> NDArray[Any]:
    return np.rec.fromarrays([columns[name] for name in BAR_FIELDS], BAR)


def check(path: Path, seconds: int, each: int) -> bool:
    if path.suffix == ".npy":
        ours = np.load(path)
    else:
        ours = as_bars(duckdb.read_parquet(str(path)).fetchnumpy())
    right, rate = duckdb_bars(seconds, each)
    equal = np.array_equal(np.sort(ours, order=["second", "symbol"]), right)
    print(
        f"DuckDB makes {len(right)} bars at {rate / 1e6:.1f} M ticks/s; verified:",
        "yes" if equal else "NO",
    )
    return equal


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    sys.exit(0 if check(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])) else 1)
