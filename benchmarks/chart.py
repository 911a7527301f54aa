"""Draws Comte's times against those of Cheddar, the paper's own library, on an H100.

Usage: comte bench --json | python benchmarks/chart.py docs/performance.svg. Needs matplotlib.
"""

import argparse
import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

CARD = "H100"
# Seconds on an H100 SXM. docs/performance.md says how they were measured, and how the last three were estimated.
REFERENCE = {
    "ntt/23": 15.0e-6,
    "ntt/47": 23.6e-6,
    "intt/23": 14.2e-6,
    "intt/47": 22.8e-6,
    "add/23": 11.2e-6,
    "add/47": 25.0e-6,
    "rescale/23": 60.4e-6,
    "rescale/47": 97.0e-6,
    "rotate/23": 238.5e-6,
    "rotate/47": 438.5e-6,
    "multiply/23": 250.2e-6,
    "multiply/47": 464.3e-6,
    "bootstrap": 23.4e-3,
    "resnet20": 0.6,
    "helr": 30e-3,
    "sort": 4.9,
}
ESTIMATED = {"resnet20", "helr", "sort"}


def duration(seconds: float) -> str:
    factor, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * factor:.3g} {unit}"


def draw(seconds: dict[str, float], device: str, path: Path) -> None:
    names = [name for name in REFERENCE if name in seconds]
    ratios = [REFERENCE[name] / seconds[name] for name in names]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "comte"})
    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.3 * len(names)), layout="constrained")
    bars = axes.barh(names, ratios, color=["#a9c4e2" if name in ESTIMATED else "#2f6db3" for name in names])
    labels = [
        f"{duration(seconds[name])} against {duration(REFERENCE[name])}" + (" (estimate)" if name in ESTIMATED else "")
        for name in names
    ]
    axes.bar_label(bars, labels, padding=4, fontsize=9, bbox={"color": "white", "pad": 0})
    axes.axvline(1, color="black", linewidth=0.8, zorder=2)
    axes.set(xlim=(0, 1.6 * max(*ratios, 1)), xlabel="times as fast as Cheddar", title=f"Comte on {device}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path, help="the .svg or .png file to write")
    path = parser.parse_args().chart
    try:
        records = [json.loads(line) for line in sys.stdin if line.strip()]
    except json.JSONDecodeError:
        sys.exit("error: standard input is not JSON; give it the output of comte bench --json")
    records = [record for record in records if record.get("name") in REFERENCE and not record.get("without")]
    devices = {record["device"] for record in records}
    if len(devices) != 1 or CARD not in min(devices):
        sys.exit(
            f"error: the reference ran on an {CARD} and these records on {sorted(devices)}; run them on one {CARD}"
        )
    draw({record["name"]: record["seconds"] for record in records}, min(devices), path)


if __name__ == "__main__":
    main()
