"""The whole-model benchmark's times as tables and as a chart."""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from ascend_onnx.graph.wording import duration

Row = dict[str, Any]

STOCK, OURS = "onnxruntime", "ascend-onnx"
CONTENDERS = (STOCK, OURS, "onnxslim", "OpenVINO", "PyTorch", "torch.compile")
_MARKERS = {
    OURS: ("o", "#0072b2", 75),
    "onnxslim": ("x", "#555555", 22),
    "OpenVINO": ("s", "#009e73", 26),
    "PyTorch": ("^", "#e69f00", 32),
    "torch.compile": ("D", "#d55e00", 22),
}


def _ratio(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 9.95 else 1 if ratio >= 1.995 else 2}f}x"


def _leads(rows: list[Row], peer: str) -> str:
    """The range of the peer's time over ours."""
    leads = [row["seconds"][peer] / row["seconds"][OURS] for row in rows if peer in row["seconds"]]
    if not leads:
        return "fails" if any(peer in row["failures"] for row in rows) else "-"
    return " to ".join(dict.fromkeys(map(_ratio, (min(leads), max(leads)))))


def _table(titles: list[str], lines: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(titles) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rule, *lines))


_WEIGHTS = {True: "Pretrained, on real text", False: "Real sizes, random weights"}
_PEERS = [each for each in CONTENDERS if each != OURS]


def _by_weights(rows: list[Row], line_for: Callable[[list[Row]], list[str]], *keys: str) -> list[list[str]]:
    """A line for each run of rows that agree in the keys, under a heading for each kind of weights."""
    lines = []
    for is_pretrained, section in groupby(rows, itemgetter("pretrained")):
        own = [line_for(list(members)) for _, members in groupby(section, itemgetter(*keys))]
        lines += [[f"**{_WEIGHTS[is_pretrained]}**", *[""] * (len(own[0]) - 1)], *own]
    return lines


def model_table(rows: list[Row]) -> str:
    def line(members: list[Row]) -> list[str]:
        (row,) = members
        return [row["model"], str(row["threads"]), duration(row["seconds"][OURS]), *(_leads([row], p) for p in _PEERS)]

    return _table(["Model", "Threads", "Ours", *_PEERS], _by_weights(rows, line, "model", "threads"))


def family_table(rows: list[Row]) -> str:
    """Over each family's models and both thread counts."""

    def line(members: list[Row]) -> list[str]:
        return [members[0]["family"], *(_leads(members, peer) for peer in _PEERS)]

    return _table(["Kind of model", *_PEERS], _by_weights(rows, line, "family"))


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(row["model"] for row in rows))
    families = {row["model"]: row["family"] for row in rows}
    figure = Figure(figsize=(11, 1.6 + 0.27 * len(names)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for threads, panel in enumerate(panels, 1):
        for band, (family, members) in enumerate(groupby(names, families.get)):
            places = [names.index(each) for each in members]
            panel.axhspan(places[0] - 0.5, places[-1] + 0.5, color="white" if band % 2 else "#eef1f5", zorder=0)
            if panel is panels[-1]:
                middle = (places[0] + places[-1]) / 2
                panel.text(1.02, middle, family, transform=panel.get_yaxis_transform(), va="center", color="#555")
        for contender, (marker, colour, size) in _MARKERS.items():
            timed = [row for row in rows if row["threads"] == threads and contender in row["seconds"]]
            speedups = [row["seconds"][STOCK] / row["seconds"][contender] for row in timed]
            places = [names.index(row["model"]) for row in timed]
            panel.scatter(speedups, places, size, colour, marker=marker, label=contender, zorder=3)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=f"{threads} thread{'s' * (threads - 1)}", xscale="log", ylim=(len(names) - 0.5, -0.5))
        panel.grid(axis="x", color="#d5d9df", linewidth=0.5)
    low, high = panels[0].get_xlim()
    ticks = [each for each in (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200) if low <= each <= high]
    panels[0].set_xticks(ticks, [f"{each:g}x" for each in ticks])
    pretrained = {row["model"] for row in rows if row["pretrained"]}
    panels[0].set_yticks(range(len(names)), [name if name in pretrained else f"{name} *" for name in names])
    panels[0].minorticks_off()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(_MARKERS), frameon=False
    )
    figure.suptitle(
        "Speed over stock onnxruntime (further right is faster; no mark: it cannot run the model; * random weights)"
    )
    figure.savefig(path, dpi=100)
