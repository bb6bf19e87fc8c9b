#!/usr/bin/env python3
"""Draws the file that `stream_bench --json` wrote.

The sweeps give latency.svg and throughput.svg, and a run with --record-size gives choice.svg.
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator
except ImportError:
    sys.exit(f"plot.py needs matplotlib, which {sys.executable} lacks: pip install matplotlib")

Report = dict[str, Any]
Points = list[tuple[float, float]]

# The cases of the sweep "round trip" that are drawn, and their labels.
ROUND_TRIPS = {
    ("bare flag", "alone"): "bare flag",
    ("zerocopy relaxed", "alone"): "push_relaxed",
    ("feed and relaxed", "alone"): "feed, push_relaxed",
    ("zerocopy push", "alone"): "push",
    ("feed and push", "alone"): "feed, push",
}


@dataclass
class Plots:
    rates: dict[str, Points]
    partitions: int
    ceiling: float | None
    p50: dict[str, Points]
    p99: dict[str, Points]
    round_trips: dict[str, tuple[float, float]]  # p50 and p99.


@dataclass
class Trial:
    label: str
    costs: tuple[float, float, float, float] | None  # p50, p99, slow-down and cores, if it held.


def curves(report: Report, sweep: str, setting: str, figure: str) -> dict[str, Points]:
    """For each contender of a sweep, a figure's median against a setting."""
    found: dict[str, Points] = {}
    for case in report["cases"]:
        if case["sweep"] == sweep and case["setup"][setting] > 0:
            point = (case["setup"][setting], case["figures"][figure]["median"])
            found.setdefault(case["contender"], []).append(point)
    return found


def title_of(report: Report) -> str:
    return str(report["machine"].get("gpu", "CPU backend: a smoke run, not GPU figures"))


def read_round_trips(report: Report) -> dict[str, tuple[float, float]]:
    found = {
        (case["contender"], case["point"]): case["figures"]
        for case in report["cases"]
        if case["sweep"] == "round trip"
    }
    return {
        label: (found[case]["p50_us"]["median"], found[case]["p99_us"]["median"])
        for case, label in ROUND_TRIPS.items()
        if case in found
    }


def read_sweeps(report: Report) -> Plots:
    ceilings = [points[0][1] for points in curves(report, "ceiling", "bytes", "gb_per_s").values()]
    sizes = [case for case in report["cases"] if case["sweep"] == "size"]
    return Plots(
        rates=curves(report, "size", "record_bytes", "gb_per_s"),
        partitions=max((case["setup"]["partitions"] for case in sizes), default=0),
        ceiling=max(ceilings, default=None),
        p50=curves(report, "one way", "offered", "p50_us"),
        p99=curves(report, "one way", "offered", "p99_us"),
        round_trips=read_round_trips(report),
    )


def draw_throughput(figure: Figure, plots: Plots, title: str) -> None:
    options = f"{plots.partitions} partitions of the default size, concurrent subscriber"
    axes = figure.add_subplot(title=f"{title}\n{options}")
    for contender, points in plots.rates.items():
        style = "o-" if contender.endswith(("push", "buffered")) else "s:"
        axes.plot(*zip(*points, strict=True), style, label=contender)
    if plots.ceiling is not None:
        axes.axhline(plots.ceiling, color="black", linewidth=1, label="cudaMemcpyAsync")
    sizes = sorted({size for points in plots.rates.values() for size, _ in points})
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes, [f"{size:g}" for size in sizes])
    axes.set(xlabel="record size (bytes)", ylabel="GB/s, every byte read", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def draw_one_way(axes: Axes, plots: Plots) -> None:
    for contender, points in plots.p50.items():
        millions = [offered / 1e6 for offered, _ in points]
        (line,) = axes.plot(millions, [time for _, time in points], "o-", label=contender)
        axes.plot(millions, [time for _, time in plots.p99[contender]], ":", color=line.get_color())
    axes.set(xscale="log", yscale="log", xlabel="offered rate (million records/s)")
    axes.set_ylabel("one-way latency (µs): p50, and p99 dotted")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=20))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, frameon=False)


def draw_latency(figure: Figure, plots: Plots, title: str) -> None:
    one_way, round_trip = figure.subplots(1, 2, width_ratios=[3, 2])
    draw_one_way(one_way, plots)
    for row, times in enumerate(plots.round_trips.values()):
        round_trip.plot(times, [row, row], "o-", color="black")
    round_trip.set_yticks(range(len(plots.round_trips)), list(plots.round_trips))
    round_trip.set(xlabel="round trip (µs), p50 to p99", xlim=(0, None))
    round_trip.invert_yaxis()
    round_trip.grid(alpha=0.3)
    figure.suptitle(f"{title}\nWait::spin, linger 0, one partition, a pinned thread")


def read_choice(report: Report) -> list[Trial]:
    trials = []
    for result in report["results"]:
        label = result["way"] + (", tuned" if result["tuned"] else "")
        if not result["held"]:
            label += f" (only {result['records_per_second'] / 1e6:.3g} M/s)"
        elif result["latency_is_floor"]:
            label += " (or more)"
        costs = (result["p50_us"], result["p99_us"], result["slowdown"], result["host_cores"])
        trials.append(Trial(label, costs if result["held"] else None))
    return trials


def draw_choice(figure: Figure, trials: list[Trial], title: str) -> None:
    latency, slowdown, cores = figure.subplots(1, 3, sharey=True, width_ratios=[2, 1, 1])
    for row, trial in enumerate(trials):
        if trial.costs is not None:
            latency.plot(trial.costs[:2], [row, row], "o-", color="C0")
            slowdown.barh(row, trial.costs[2], color="C1")
            cores.barh(row, trial.costs[3], color="C2")
    latency.set_yticks(range(len(trials)), [trial.label for trial in trials])
    latency.set(xscale="log", xlabel="latency (µs), p50 to p99", ylim=(len(trials), -1))
    slowdown.set_xlabel("kernel's slow-down")
    cores.set_xlabel("host cores")
    figure.suptitle(title)


def drawings(report: Report) -> dict[str, Callable[[Figure], None] | None]:
    """What draws each file, or None if the report has no cases for it."""
    title = title_of(report)
    if "results" in report:
        load = report["measured"]
        title += f"\n{load['record_bytes']} B records, {load['rate']:,.0f} a second"
        return {"choice.svg": partial(draw_choice, trials=read_choice(report), title=title)}
    plots = read_sweeps(report)
    return {
        "throughput.svg": partial(draw_throughput, plots=plots, title=title)
        if plots.rates
        else None,
        "latency.svg": partial(draw_latency, plots=plots, title=title) if plots.p50 else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="the JSON file")
    parser.add_argument("folder", type=Path, help="where the plots go")
    arguments = parser.parse_args()
    try:
        files = drawings(json.loads(arguments.report.read_bytes()))
    except OSError as error:
        parser.error(str(error))
    except (ValueError, KeyError, TypeError) as error:
        parser.error(f"{arguments.report} is not a stream_bench report: {error!r}")

    # Text stays text, and the same report gives the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hoststream"})
    for name, draw in files.items():
        if draw is None:
            print(f"plot.py: the report has no cases for {name}", file=sys.stderr)
            continue
        figure = Figure(figsize=(8, 4.8), layout="constrained")
        draw(figure)
        try:
            arguments.folder.mkdir(parents=True, exist_ok=True)
            figure.savefig(arguments.folder / name, metadata={"Date": None})
        except OSError as error:
            sys.exit(f"plot.py: {error}")


if __name__ == "__main__":
    main()
