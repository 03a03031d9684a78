"""A long run of tests/converters/test_random_surroundings.py: `python tests/fuzz/fuzz_surroundings.py SEEDS [FIRST]`.

Each seed puts every subject into every context. A finding prints its arguments; `hold(surrounded(...))` repeats it.
"""

import os
import sys
import traceback
from collections import Counter
from itertools import product

from every_way import hold
from random_subjects import SUBJECTS
from random_surroundings import CONTEXTS, surrounded

_VERDICTS = ("rewritten", "left alone", "no model", "finding")


def verdict(case):
    try:
        result = hold(surrounded(*case))
    except Exception as error:
        places = [f"{each.name}:{each.lineno}" for each in traceback.extract_tb(error.__traceback__)[2:5]]
        message = " ".join(str(error).split())
        print(case, *places, type(error).__name__, message[:120], "...", message[120:][-200:], flush=True)
        return "finding"
    return "no model" if result is None else "rewritten" if result.rewrites else "left alone"


def in_children(cases):
    """The verdicts. onnxruntime can crash, and another child then goes on after that case."""
    verdicts = []
    while len(verdicts) < len(cases):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            for case in cases[len(verdicts) :]:
                os.write(writing, bytes([_VERDICTS.index(verdict(case))]))
            os._exit(0)
        os.close(writing)
        with open(reading, "rb") as pipe:
            verdicts += [_VERDICTS[each] for each in pipe.read()]
        if os.waitpid(child, 0)[1]:
            print(cases[len(verdicts)], "crashed", flush=True)
            verdicts.append("finding")
    return verdicts


def main():
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    cases = [(name, context, seed) for seed, context, name in product(range(first, first + count), CONTEXTS, SUBJECTS)]
    counts = Counter(in_children(cases))
    print(f"{len(cases)} cases:", ", ".join(f"{counts[each]} {each}" for each in _VERDICTS))
    return bool(counts["finding"])


if __name__ == "__main__":
    sys.exit(main())
