#!/usr/bin/env python3
"""Draws latency.svg and throughput.svg from the file that `stream_bench --json` wrote."""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError:
    sys.exit(f"plot.py needs matplotlib, which {sys.executable} lacks: pip install matplotlib")

Report = dict[str, Any]
Points = list[tuple[float, float]]


@dataclass
class Plots:
    title: str
    rates: dict[str, Points]
    ceiling: float | None
    p50: dict[str, Points]
    p99: dict[str, Points]


def curves(report: Report, sweep: str, setting: str, figure: str) -> dict[str, Points]:
    """For each contender of a sweep, a figure's median against a setting."""
    found: dict[str, Points] = {}
    for case in report["cases"]:
        if case["sweep"] == sweep and case["setup"][setting] > 0:
            point = (case["setup"][setting], case["figures"][figure]["median"])
            found.setdefault(case["contender"], []).append(point)
    return found


def read(path: Path) -> Plots:
    report = json.loads(path.read_bytes())
    ceilings = [points[0][1] for points in curves(report, "ceiling", "bytes", "gb_per_s").values()]
    return Plots(
        title=report["machine"].get("gpu", "CPU backend: a smoke run, not GPU figures"),
        rates=curves(report, "size", "record_bytes", "gb_per_s"),
        ceiling=max(ceilings, default=None),
        p50=curves(report, "one way", "offered", "p50_us"),
        p99=curves(report, "one way", "offered", "p99_us"),
    )


def draw_throughput(axes: Axes, plots: Plots) -> None:
    for contender, points in plots.rates.items():
        style = "o-" if contender.endswith(("push", "buffered")) else "s:"
        axes.plot(*zip(*points, strict=True), style, label=contender)
    if plots.ceiling is not None:
        axes.axhline(plots.ceiling, color="black", linewidth=1, label="cudaMemcpyAsync")
    sizes = sorted({size for points in plots.rates.values() for size, _ in points})
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes, [f"{size:g}" for size in sizes])
    axes.set(xlabel="record size (bytes)", ylabel="GB/s, every byte read", ylim=(0, None))


def draw_latency(axes: Axes, plots: Plots) -> None:
    for contender, points in plots.p50.items():
        millions = [offered / 1e6 for offered, _ in points]
        (line,) = axes.plot(millions, [time for _, time in points], "o-", label=contender)
        axes.plot(millions, [time for _, time in plots.p99[contender]], ":", color=line.get_color())
    axes.set(xscale="log", yscale="log", xlabel="offered rate (million records/s)")
    axes.set_ylabel("one-way latency (µs): p50, and p99 dotted")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="the JSON file")
    parser.add_argument("folder", type=Path, help="where the plots go")
    arguments = parser.parse_args()
    try:
        plots = read(arguments.report)
    except OSError as error:
        parser.error(str(error))
    except (ValueError, KeyError, TypeError) as error:
        parser.error(f"{arguments.report} is not a stream_bench report: {error!r}")

    # Text stays text, and the same report gives the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hoststream"})
    for name, data, draw in [
        ("throughput.svg", plots.rates, draw_throughput),
        ("latency.svg", plots.p50, draw_latency),
    ]:
        if not data:
            print(f"plot.py: the report has no cases for {name}", file=sys.stderr)
            continue
        figure = Figure(figsize=(8, 4.2), layout="constrained")
        axes = figure.add_subplot(title=plots.title)
        draw(axes, plots)
        axes.grid(alpha=0.3)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        try:
            arguments.folder.mkdir(parents=True, exist_ok=True)
            figure.savefig(arguments.folder / name, metadata={"Date": None})
        except OSError as error:
            sys.exit(f"plot.py: {error}")


if __name__ == "__main__":
    main()
