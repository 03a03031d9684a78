"""Seeded sizes, sparsities and ties for one small model."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

Array = np.ndarray


@dataclass(frozen=True)
class Drawn:
    model: onnx.ModelProto
    feeds: dict[str, Array]
    description: str


class Draw:
    """Keeps what it has drawn, for the model's text and for the listing."""

    def __init__(self, rng: np.random.Generator, usual_elements: int) -> None:
        self.rng, self.most_elements = rng, 10 * usual_elements
        self._sizes: dict[str, int] = {}
        self._remarks: list[str] = []

    def _between(self, least: float, most: float) -> float:
        """Each order of magnitude is as likely as any other."""
        return float(least * (max(most, least) / least) ** self.rng.random())

    def shape(self, names: str, elements_each: int = 1) -> list[int]:
        """Sizes whose product lies anywhere from 1 to the most. Often one of them takes nearly all of it."""
        total = (self.most_elements / elements_each) ** np.sqrt(self.rng.random())
        shares = self.rng.dirichlet([0.7] * len(names))
        return [self.given(name, round(total**share)) for name, share in zip(names, shares, strict=True)]

    def size(self, name: str, most: float, least: int = 1) -> int:
        return self.given(name, round(self._between(least, most)))

    def size_beside(self, name: str, elements_each: int) -> int:
        return self.size(name, self.most_elements / elements_each)

    def given(self, name: str, size: int) -> int:
        self._sizes[name] = size
        return size

    def choice(self, *options: Any) -> Any:
        chosen = options[self.rng.integers(len(options))]
        self._remarks.append(str(chosen))
        return chosen

    def floats(self, *shape: int) -> Array:
        return self.rng.random(shape, np.float32) + 1

    def scores(self, *shape: int) -> Array:
        """In no order, sorted either way, or with many ties."""
        scores, kind = self.floats(*shape), self.rng.choice(["shuffled", "rising", "falling", "tied"])
        self._remarks.append(kind)
        if kind == "tied":
            return np.floor(scores * self._between(1, 100), dtype=np.float32)
        return scores if kind == "shuffled" else np.sort(scores) * np.float32(1 if kind == "rising" else -1)

    def mask(self, *shape: int) -> Array:
        share = self.rng.choice([self._between(1e-4, 1), self._between(1e-4, 1), 0.5, 1])
        self._remarks.append(f"{share:.2%} true")
        return self.rng.random(shape) < share

    def indices(self, length: int, *shape: int) -> Array:
        """From all of the axis or from a few places, and perhaps in order."""
        places = length if self.rng.random() < 0.6 else round(self._between(1, length))
        indices, is_sorted = self.rng.integers(0, places, shape), self.rng.random() < 0.25
        self._remarks.append(f"{places:,} places{', sorted' * is_sorted}")
        return np.sort(indices) if is_sorted else indices

    def model(self, text: str, feeds: dict[str, Array], fixed: str = "", **constants: Any) -> Drawn:
        """`text` starts at the signature. The sizes in `fixed` are declared as numbers, and the others by chance."""
        declared = {name for name in self._sizes if name in fixed or self.rng.random() < 0.4}
        signature, _, nodes = text.partition("{")
        signature = re.sub(r"\b[A-Z]\b", lambda at: str(self._sizes[at[0]]) if at[0] in declared else at[0], signature)
        header = '<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 1]>'
        model = onnx.parser.parse_model(f"{header} drawn {signature} {{{nodes}")
        read = {name: each for name, each in (_CONSTANTS | constants).items() if re.search(rf"\b{name}\b", nodes)}
        model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(read[name]), name) for name in read)
        sizes = (f"{name}{'=' if name in declared else '~'}{size:,}" for name, size in self._sizes.items())
        return Drawn(model, feeds, "; ".join([" ".join(sizes), *self._remarks]))


_CONSTANTS = {
    **{"first": [0], "second": [1], "third": [2], "last": [-1], "most": [2**63 - 1]},
    **{"nought": 0, "unit": 1, "yes": True, "zero": np.float32(0), "half": np.float32(0.5)},
    "levels": np.float32([0, 1]),
}
