"""Plots quality against throughput, from the saved output of benchmarks.quality and benchmarks.speed.

python -m benchmarks.chart QUALITY.md SPEED.md

The chart has a panel for each corpus that was timed, and a point for each system that is in both tables.
"""

from pathlib import Path

import click
import matplotlib
from matplotlib.figure import Figure

from benchmarks.tables import read_table

DEFAULT_CHART_PATH = Path(__file__).parent.parent / "docs" / "images" / "quality-speed.svg"
DISPLAY_NAMES = {"minilm": "MiniLM, tuned", "river": "River"}
SHOAL_COLOUR = "#0b6fa4"
BASELINE_COLOUR = "#6b7280"

TABLE_PATH_TYPE = click.Path(exists=True, dir_okay=False, path_type=Path)


def draw_chart(qualities: dict[str, float], speeds: dict[str, dict[str, str]]) -> Figure:
    """Return the chart of `qualities` (BCubed F1 by system) and `speeds` (cells by corpus and column)."""
    figure = Figure(figsize=(4.5 * len(speeds), 3.6), layout="constrained")
    panels = figure.subplots(1, len(speeds), sharey=True, squeeze=False)[0]
    panels[0].set_ylabel("BCubed F1, mean of all corpora")
    for panel, (corpus, cells) in zip(panels, speeds.items(), strict=True):
        for system in filter(cells.__contains__, qualities):
            point = float(cells[system].replace(",", "")), qualities[system]
            colour = SHOAL_COLOUR if system == "Shoal" else BASELINE_COLOUR
            label = DISPLAY_NAMES.get(system, system)
            panel.scatter(*point, s=60, color=colour, zorder=2)
            panel.annotate(label, point, (0, 8), textcoords="offset points", ha="center", color=colour)
        panel.set(xscale="log", xlabel="Documents a second on one core")
        panel.set_title(f"{corpus}, {cells['Words']} words a document")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.margins(0.2)
        panel.grid(color="#e5e7eb")
        panel.spines[["top", "right"]].set_visible(False)
    return figure


@click.command(help=__doc__)
@click.argument("quality_table", type=TABLE_PATH_TYPE)
@click.argument("speed_table", type=TABLE_PATH_TYPE)
@click.option("--output", "output_path", default=DEFAULT_CHART_PATH, type=Path, help="An .svg or .png file.")
def main(quality_table: Path, speed_table: Path, output_path: Path) -> None:
    if not (means := read_table(quality_table).get("mean")):
        raise click.UsageError(f"{quality_table} has no row `mean`. Run benchmarks.quality to completion.")
    qualities = {system: float(cell.partition("/")[0]) for system, cell in means.items()}
    # Omitting the date and fixing the id salt make the file reproducible.
    with matplotlib.rc_context({"svg.hashsalt": "shoal"}):
        draw_chart(qualities, read_table(speed_table)).savefig(output_path, metadata={"Date": None})
    click.echo(f"Wrote {output_path}", err=True)


if __name__ == "__main__":
    main()
