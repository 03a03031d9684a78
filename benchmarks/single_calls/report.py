"""Holds the operator benchmark's times against its targets, and draws them."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from common.timing import verdict

from single_calls.cases import AXES, OPS, SIZES

Row = dict[str, Any]

MEGABYTE = 1 << 20
PEERS = ("onnxruntime", "OpenVINO", "Python op", "PyTorch", "NumPy")
CALLED_DIRECTLY = ("PyTorch", "NumPy")
# Reductions miss it, since one core's scattered reads take as long with no arithmetic at all. So does a huge OneHot on
# processors that write zeros quicker than other bytes, as the floor does.
FLOOR_TARGET = 1.25


def ours_against(row: Row, peer: str) -> float:
    """Like against like: a session meets our session, and a direct call our array call, where there is one."""
    return float(row["direct"] if peer in CALLED_DIRECTLY and row["direct"] else row["ours"])


def lead_over(row: Row, peer: str) -> float:
    return float(row["peers"][peer] / ours_against(row, peer))


def best_peer(row: Row) -> str:
    return str(min(row["peers"], key=lambda peer: lead_over(row, peer)))


def lead(row: Row) -> float:
    return lead_over(row, best_peer(row))


def session_lead(row: Row) -> float:
    return float(min(row["peers"].values()) / row["ours"])


def over_floor(row: Row) -> float:
    """The floor has no session around it, so it is given the time of a run on 1 KB."""
    return float(row["ours"] / (row["floor"] + row["overhead"]))


def size_name(size: int) -> str:
    return f"{size // MEGABYTE} MB" if size >= MEGABYTE else f"{size >> 10} KB"


def name_of(row: Row) -> str:
    return f"{row['op']} {row['axis']} {row['dtype']} {size_name(row['size'])} x{row['threads']}"


class Target(NamedTuple):
    covers: Callable[[Row], bool]
    times: Callable[[Row], tuple[float, float]]  # ours, and the one to match
    allowance: float = 1.0

    def is_missed(self, row: Row) -> bool:
        if not self.covers(row):
            return False
        ours, goal = self.times(row)
        return verdict(ours, self.allowance * goal) == "behind"


TARGETS = {
    "behind the best peer": Target(
        lambda row: row["size"] >= MEGABYTE and bool(row["peers"]),
        lambda row: (ours_against(row, best_peer(row)), row["peers"][best_peer(row)]),
    ),
    "over 1.25x the floor": Target(
        lambda row: (
            row["size"] >= MEGABYTE and row["threads"] == 1 and (row["op"] == "OneHot" or row["slice_bytes"] >= 256)
        ),
        lambda row: (row["ours"], row["floor"] + row["overhead"]),
        FLOOR_TARGET,
    ),
    "tiny node behind the standard one": Target(
        lambda row: row["size"] == SIZES[0] and "onnxruntime" in row["peers"],
        lambda row: (row["ours"], row["peers"]["onnxruntime"]),
    ),
    "two threads behind one": Target(lambda row: row["threads"] == 1, lambda row: (row["ours_on_2"], row["ours_on_1"])),
}


def _mean(ratios: Iterable[float]) -> float | None:
    return round(geometric_mean(listed), 2) if (listed := list(ratios)) else None


def _by_size(rows: list[Row], ratio: Callable[[Row], float]) -> dict[str, float | None]:
    means = {size_name(size): _mean(ratio(row) for row in rows if row["size"] == size) for size in SIZES}
    return means | {"all": _mean(map(ratio, rows))}


def _tally(rows: list[Row], target: Target) -> dict[str, Any]:
    def ratio(row: Row) -> float:
        ours, goal = target.times(row)
        return ours / goal

    covered = list(filter(target.covers, rows))
    missed = {name_of(row): round(ratio(row), 2) for row in covered if target.is_missed(row)}
    return {"of": len(covered), "mean time ratio": _mean(map(ratio, covered)), "cases": missed}


def summarise(rows: list[Row]) -> dict[str, Any]:
    rivalled = [row for row in rows if row["peers"]]
    leads = {
        "lead over the best peer": _by_size(rivalled, lead),
        "the same, in a session only": _by_size(rivalled, session_lead),
        "by operator": {op: _mean(lead(row) for row in rivalled if row["op"] == op) for op in OPS},
        "by peer": {
            peer: _by_size([row for row in rivalled if peer in row["peers"]], partial(lead_over, peer=peer))
            for peer in PEERS
        },
    }
    return (leads if rivalled else {}) | {name: _tally(rows, target) for name, target in TARGETS.items()}


def draw(rows: list[Row], path: Path) -> None:
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(2, 3, figsize=(11, 6), sharex=True, sharey=True, layout="constrained")
    for op, panel in zip(OPS, panels.flat, strict=True):
        for axis, colour in zip(AXES, ("#0072b2", "#e69f00", "#009e73"), strict=True):
            for threads, style in ((1, "o-"), (2, "s--")):
                chosen = [row for row in rows if (row["op"], row["axis"], row["threads"]) == (op, axis, threads)]
                sizes = sorted({row["size"] for row in chosen})
                leads = [geometric_mean(lead(row) for row in chosen if row["size"] == size) for size in sizes]
                label = f"{axis} axis, {threads} thread{'s' * (threads - 1)}"
                panel.loglog(sizes, leads, style, color=colour, markersize=4, label=label)
        panel.axhline(1, color="black", linewidth=0.8)
        panel.set(title=op)
        panel.set_xticks(SIZES, list(map(size_name, SIZES)))
        panel.set_yticks([0.5, 1, 2, 5, 10, 20], ["0.5x", "1x", "2x", "5x", "10x", "20x"])
        panel.minorticks_off()
    figure.legend(*panels.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle("Lead over the best of onnxruntime, OpenVINO, PyTorch and NumPy, by output size")
    figure.savefig(path, dpi=90)
