"""Draws the picture in docs/pytorch.md from the event file of monitor_training.py.

Usage: monitor_plot.py FOLDER PICTURE
"""

import math
import sys

from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

PANELS = {
    "Loss": "loss",
    "rms of each block's output": "output rms/",
    "rms of each block's first MLP gradient": "gradient rms/",
}


def main() -> None:
    events = EventAccumulator(sys.argv[1]).Reload()
    figure = Figure(figsize=(11, 3), layout="constrained")
    end = next(one.step for one in events.Scalars("loss") if math.isnan(one.value))
    for axes, (title, start) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        for tag in sorted(events.Tags()["scalars"]):
            if tag.startswith(start) and ("gradient" not in tag or tag.endswith("c_fc.weight")):
                values = [one.value for one in events.Scalars(tag)[:end]]
                axes.semilogy(values, label=tag if tag == "loss" else f"block {tag.split('.')[2]}")
        axes.axvline(end, color="black", linestyle=":", label="first NaN")
        axes.set(title=title, xlabel="Step")
        axes.legend(fontsize="small")
    figure.savefig(sys.argv[2], dpi=90)


if __name__ == "__main__":
    main()
