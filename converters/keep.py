"""Narrows a model's outputs by NumPy-style indices, such as `logits[:, -1]`."""

import ast
import json
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import EllipsisType

import numpy as np
import onnx
import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context, Declined, Names
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.io import roundtrip
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.wording import some_of
from ascend_onnx.ops.element_types import INDEX_TYPES

# In the model's metadata: the indices that have been applied, in their order, as a JSON list.
MARK = "ascend.kept"

Entry = int | slice | list[int]
_WHOLE, _LOWEST, _HIGHEST = slice(None), -(2**63), 2**63 - 1
_WIDEST_STATE = 2048  # a longer row is taken to have a score for each word
_FORM = "an output's name, then integers, slices or one list of integers in brackets, as in logits[:, -1]"


def _number(tree: ast.expr) -> int:
    number = ast.literal_eval(tree)
    if type(number) is not int or not _LOWEST <= number <= _HIGHEST:
        raise ValueError
    return number


def _entry(tree: ast.expr) -> Entry | EllipsisType:
    if isinstance(tree, ast.Slice):
        return slice(*(each and _number(each) for each in (tree.lower, tree.upper, tree.step)))
    if isinstance(tree, ast.List):
        return list(map(_number, tree.elts))
    return ... if isinstance(tree, ast.Constant) and tree.value is ... else _number(tree)


@dataclass(frozen=True)
class _Keep:
    text: str
    output: ir.Value
    entries: list[Entry | EllipsisType]

    @classmethod
    def parse(cls, text: str, graph: ir.Graph) -> "_Keep":
        text = text.strip()
        outputs = sorted(graph.outputs, key=lambda each: -len(each.name or ""))  # a name may hold a bracket
        output = next((each for each in outputs if text.removeprefix(each.name or "").lstrip().startswith("[")), None)
        if "[" not in text:
            raise InputError(f"cannot keep {text!r}: it must be {_FORM}")
        if output is None or not text.startswith(output.name or ""):
            names = some_of([each.name or "" for each in graph.outputs])
            raise InputError(
                f"cannot keep {text!r}: the model has no output {text.partition('[')[0].strip()!r}, only {names}"
            )
        with suppress(SyntaxError, ValueError, TypeError, RecursionError):
            tree = ast.parse("_" + text.removeprefix(output.name or ""), mode="eval").body
            if isinstance(tree, ast.Subscript) and isinstance(tree.value, ast.Name):
                entries = list(map(_entry, tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]))
                if sum(isinstance(each, list) for each in entries) <= 1 and entries.count(...) <= 1:
                    return cls(text, output, entries)
        raise InputError(f"cannot keep {text!r}: it must be {_FORM}")

    def error(self, cause: str) -> InputError:
        return InputError(f"cannot keep {self.text!r}: {cause}")

    def for_shape(self, sizes: Sequence[int | None]) -> list[Entry]:
        """One entry for each axis, checked."""
        spare = len(sizes) - sum(each is not ... for each in self.entries)
        if spare < 0:
            raise self.error(f"it indexes {len(sizes) - spare} axes, but the output has {len(sizes)}")
        given = self.entries if ... in self.entries else [*self.entries, ...]
        entries = [
            entry for each in given for entry in ([_WHOLE] * spare if isinstance(each, EllipsisType) else [each])
        ]
        for axis, (entry, size) in enumerate(zip(entries, sizes, strict=True)):
            if isinstance(entry, slice):
                if entry.step == 0:
                    raise self.error("a slice's step cannot be 0")
                if (entry.step or 1) < 0 and (entry.start or 0) < -1 and size is None:
                    raise self.error("ONNX cannot step backwards from a negative start on an axis of no fixed size")
            elif size is not None and (strays := [at for at in np.ravel(entry).tolist() if not -size <= at < size]):
                raise self.error(f"position {strays[0]} is outside axis {axis}, which has {size}")
        return entries

    @property
    def puts_list_first(self) -> bool:
        """As NumPy does, where a slice stands between the list and an integer."""
        places = [at for at, each in enumerate(self.entries) if isinstance(each, int | list)]
        return any(isinstance(each, list) for each in self.entries) and places[-1] - places[0] >= len(places)


def _sliced(editor: Editor, value: ir.Value, axis: int, cut: slice, size: int | None) -> ir.Value:
    step = cut.step or 1
    first, last = (0, _HIGHEST) if step > 0 else (_HIGHEST, _LOWEST)
    start, end = first if cut.start is None else cut.start, last if cut.stop is None else cut.stop
    if (size is not None and not range(size)[cut]) or (step < 0 and end >= 2**31 - 1):
        start, end, step = 0, 0, 1
    if editor.opset < 10 and step == 1:
        return editor.op("Slice", value, starts=[start], ends=[end], axes=[axis])
    return editor.op("Slice", value, [start], [end], [axis], [step])


def _apply(model: ir.Model, keep: _Keep) -> None:
    output, facts, names = keep.output, analyse(model), Names(model)
    known, maker, name = facts[output].shape, output.producer(), output.name
    if maker is None:
        raise keep.error("that output is one of the model's inputs or weights")
    if known is None and output.shape is None:
        raise keep.error("it is no tensor, or its rank is not known before the model runs")
    declared = (
        list(output.shape) if output.shape is not None and (known is None or len(known) == len(output.shape)) else None
    )
    if known is None:
        sizes = [each if isinstance(each, int) and each >= 0 else None for each in declared or ()]
    else:
        sizes = [each if is_static(each := facts.symbols.nominal(size)) else None for size in known]
    entries = keep.for_shape(sizes)

    # With the index in it, this name never means another value after a second index on the same output.
    stem = f"{name}_keep_{zlib.crc32(keep.text.encode(errors='replace')):08x}"
    target = ir.Node("", "Identity", [output], name=names.fresh(stem))
    model.graph.append(target)
    narrowed = target.outputs[0]
    for at in [at for at, each in enumerate(model.graph.outputs) if each is output]:
        model.graph.outputs[at] = narrowed
    output.name = names.fresh(f"{stem}_whole")
    narrowed.name, narrowed.type, narrowed.doc_string = name, output.type, output.doc_string

    editor, value = Editor(Context(model, facts, names), target), output
    shape: list[int | ir.SymbolicDim | None] = []
    for entry, size, label in zip(entries, sizes, declared or ir.Shape([None] * len(sizes)), strict=True):
        axis = len(shape)
        if entry == _WHOLE:
            shape.append(size if size is not None or isinstance(label, int) else label)
        elif isinstance(entry, slice):
            value = _sliced(editor, value, axis, entry, size)
            shape.append(None if size is None else len(range(size)[entry]))
        else:
            value = editor.op("Gather", value, np.array(entry, np.int64), axis=axis)
            shape += [len(entry)] if isinstance(entry, list) else []
    if keep.puts_list_first:
        listed = next(
            at for at, each in enumerate(e for e in entries if not isinstance(e, int)) if isinstance(each, list)
        )
        order = [listed, *(axis for axis in range(len(shape)) if axis != listed)]
        value, shape = editor.transpose(value, order), [shape[axis] for axis in order]
    editor.replace(target, value)
    narrowed.shape = ir.Shape(shape)


def _listed(mark: str) -> list[str]:
    with suppress(ValueError):
        if isinstance(texts := json.loads(mark or "[]"), list) and all(isinstance(each, str) for each in texts):
            return texts
    raise InputError(f"the model's metadata {MARK!r} is not a JSON list of indices")


def kept_in(model: onnx.ModelProto) -> list[str]:
    return _listed(next((each.value for each in model.metadata_props if each.key == MARK), ""))


class KeepPass(ir.passes.InPlacePass):
    """An index that the model has been narrowed by already is not applied again."""

    def __init__(self, keep: Iterable[str]) -> None:
        super().__init__()
        self._texts = list(keep)

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        if not self._texts:
            return ir.passes.PassResult(model, False)
        done = _listed(model.metadata_props.get(MARK, ""))
        spelt = {"".join(each.split()) for each in done}
        keeps = [_Keep.parse(text, model.graph) for text in self._texts if "".join(text.split()) not in spelt]
        for at, keep in enumerate(keeps):
            if any(each.output is keep.output for each in keeps[:at]):
                raise keep.error("that output has an index already; put all its axes into one")
        for keep in keeps:
            try:
                _apply(model, keep)
            except Declined as reason:
                raise keep.error(str(reason)) from None
        if keeps:
            model.metadata_props[MARK] = json.dumps([*done, *(each.text for each in keeps)])
        return ir.passes.PassResult(model, bool(keeps))


def narrowed(model: StoredModel, keep: Sequence[str]) -> StoredModel:
    """The model with these indices applied to its outputs, and nothing else changed."""
    return roundtrip.apply(KeepPass(keep), model)[0] if keep else model


def suggestion(stored: StoredModel) -> str | None:
    """An index for the first output with a row for each token: the last token of logits, or else the first."""
    facts = analyse(model := roundtrip.to_ir(stored))
    given = [facts[each] for each in model.graph.inputs]
    # Ids are [batch, tokens], and their embeddings have one axis more.
    tokens = [each.shape[1] for each in given if each.shape and len(each.shape) == 2 + (each.type not in INDEX_TYPES)]
    for output in model.graph.outputs:
        shape = facts[output].shape or ()
        if len(shape) == 3 and output.producer() and any(facts.symbols.agree(shape[1], each) for each in tokens):
            are_logits = "logits" in (output.name or "") or (is_static(shape[2]) and shape[2] > _WIDEST_STATE)
            return f"{output.name}[:, {-1 if are_logits else 0}]"
    return None
