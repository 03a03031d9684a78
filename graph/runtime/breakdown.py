"""Finds where a model's time goes, with onnxruntime's profiler."""

import mmap
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import Feeds, open_session, runner
from ascend_onnx.graph.runtime.timing import first_runs, shortest_runs
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE

_LOOPS = ("Loop", "Scan", "SequenceMap")
_STEADY_RUNS, _SECONDS = 4, 0.5
# A loop takes at most this many times as long as the nodes of its body do under the profiler.
_MOST_LOOP_OVERHEAD = 1.5
# Not a JSON parser: onnxruntime writes names as they are, quotes and all, and a Loop's trace can take gigabytes.
_EVENT = re.compile(
    rb'"dur" ?: ?(\d+), ?"ts" ?: ?(\d+),[^}]*?"name" ?: ?"'
    rb'(?:model_run"|([^\n]*?)_kernel_time"[^\n]*?"op_name" ?: ?"([^"]*)")'
)
_NUMBERED = re.compile(r"#(\d+)#")


class Event(NamedTuple):
    """A node's run, in microseconds. With no operator type, it is the end of the model's run."""

    start: int
    length: int
    name: str
    op_type: str


class Place(NamedTuple):
    """`outer` is the outermost loop around the node, or else the node itself. `op_type` is that of `outer`."""

    node: str
    outer: str
    op_type: str


@dataclass(frozen=True)
class Cost:
    """The time of all nodes of one operator type, as onnxruntime has optimised them. A Loop includes its body."""

    op_type: str
    nodes: int
    seconds: float
    share: float


@dataclass(frozen=True)
class Breakdown:
    shares: dict[Place, float]

    def share_of(self, labels: Collection[str]) -> float:
        return sum(share for place, share in self.shares.items() if place.node in labels or place.outer in labels)

    def by_node(self) -> dict[str, float]:
        totals: defaultdict[str, float] = defaultdict(float)
        for place, share in self.shares.items():
            for label in {place.node, place.outer}:
                totals[label] += share
        return totals

    def costs(self, seconds: float) -> list[Cost]:
        """The costliest first, for a run that takes `seconds`."""
        totals: defaultdict[str, float] = defaultdict(float)
        for place, share in self.shares.items():
            totals[place.op_type] += share
        counts = Counter(op_type for _, op_type in {(place.outer, place.op_type) for place in self.shares})
        ranked = sorted(totals.items(), key=lambda each: -each[1])
        return [Cost(op_type, counts[op_type], share * seconds, share) for op_type, share in ranked]


def _events(trace: Path) -> Iterator[Event]:
    with trace.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for found in _EVENT.finditer(content):
            length, start, name, op_type = found.groups(b"")
            yield Event(int(start), int(length), name.decode(errors="replace"), op_type.decode(errors="replace"))


def _runs(events: Iterable[Event]) -> Iterator[Counter[Place]]:
    """The microseconds of each run that the trace holds whole. A node's event follows those of its body."""
    finished: list[tuple[Event, Counter[str] | None]] = []  # each loop with the time of its body's nodes
    for event in events:
        if event.op_type in _LOOPS:
            body: Counter[str] = Counter()
            while finished and finished[-1][0].start >= event.start:
                inner, nested = finished.pop()
                body.update(nested or {inner.name: inner.length})
            finished.append((event, +body))
        elif not event.op_type:
            spent: Counter[Place] = Counter()
            for outer, parts in finished:
                for name, length in (parts or {outer.name: outer.length}).items():
                    spent[Place(name, outer.name, outer.op_type)] += length
            yield spent
            finished.clear()
        elif event.op_type != "If":  # the nodes of its branch count instead
            finished.append((event, None))


def shares_in(events: Iterable[Event], true_seconds: Callable[[], float]) -> dict[Place, float]:
    """Each place's share of a run that takes `true_seconds()` without the profiler. Each counts with its shortest time.

    The profiler's work on each small node makes a loop look many times as long as it is. So the loops get what the
    other nodes leave of the true time.
    """
    runs = list(_runs(events))
    if not runs:
        raise RuntimeError("its loops run more nodes than onnxruntime's profiler records; try smaller inputs")
    spent = {place: 1e-6 * min(run[place] for run in runs) for place in runs[-1]}
    looped = sum(time for place, time in spent.items() if place.op_type in _LOOPS)
    others = sum(spent.values()) - looped
    if looped:
        scale = max(0.0, true_seconds() - others) / looped
        scale = min(scale, _MOST_LOOP_OVERHEAD)
        spent = {place: time * scale if place.op_type in _LOOPS else time for place, time in spent.items()}
    total = sum(spent.values())
    return {place: time / total for place, time in spent.items()} if total else {}


def measure(model: StoredModel, feeds: Feeds, threads: int) -> Breakdown:
    """Nodes go by their labels in `model`."""
    # The optimiser names a node that it makes after one that it replaces, so a number in the name survives.
    numbered, labels = model.copied_proto(), []
    for number, node in enumerate(walk.nodes(numbered)):
        labels.append(walk.label(node))
        node.name = f"#{number}#"

    def label(name: str) -> str:
        found = _NUMBERED.search(name)
        return labels[int(found[1])] if found and int(found[1]) < len(labels) else name

    def labelled(place: Place) -> Place:
        op_type = BY_NODE_TYPE[place.op_type].name if place.op_type in BY_NODE_TYPE else place.op_type
        return Place(label(place.node), label(place.outer), op_type)

    with tempfile.TemporaryDirectory() as folder:
        session = open_session(
            model.with_proto(numbered), kernels=True, optimize=True, threads=threads, profile_to=Path(folder, "trace")
        )
        call = runner(session, feeds)
        first_runs(call, _STEADY_RUNS)
        trace = Path(session.end_profiling())
        shares = shares_in(_events(trace), lambda: shortest_runs({"": call}, _SECONDS)[""])
    merged: defaultdict[Place, float] = defaultdict(float)
    for place, share in shares.items():
        merged[labelled(place)] += share
    return Breakdown(dict(merged))
