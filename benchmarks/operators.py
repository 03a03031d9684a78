"""Times single operators and rewrites: `python benchmarks/operators.py [PART ...]`.

peers       the indexed operators beside onnxruntime, OpenVINO, PyTorch, NumPy and a memory copy
pytorch     boxes, masks, repeats, sorts and embedding bags beside PyTorch
strategies  what each strategy of a kernel gains over the next choice
sizes       every rule's idioms at drawn sizes, and those that are slower than the original

Needs torch and the `peers` group.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from common.timing import hardware
from single_calls import copies, drawn_sizes, embedding_bags, peers, strategies
from single_calls.cases import SIZES, all_cases

PARTS = ("peers", "pytorch", "strategies", "sizes")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--quick", action="store_true", help="a few small cases, only to see that the parts run")
    parser.add_argument("--out", type=Path, default=Path("build"), help="folder for the JSON and the chart of `peers`")
    parser.add_argument("--match", nargs="+", default=[], help="only cases with these words (OneHot last), or an idiom")
    parser.add_argument("--threads", type=int, default=1, help="for `strategies`")
    parser.add_argument("--seed", type=int, default=0, help="for `sizes`")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}: choose from {', '.join(PARTS)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    quick, parts = arguments.quick, arguments.parts or PARTS
    scale = 0 if quick else 1  # of the least time for each case
    cases = [case for case in all_cases() if set(arguments.match) <= set(map(str, asdict(case).values()))]
    if quick:
        cases = [case for case in cases if (case.size, case.dtype, case.axis) == (SIZES[1], "float32", "last")]
    print(hardware(), end="\n\n")
    if "peers" in parts:
        peers.report(cases, 0.1 * scale, arguments.out)
    if "pytorch" in parts:
        copies.report((1,) if quick else (1, 16, 64), scale)
        embedding_bags.report((1000,) if quick else (10_000, 5_000_000), scale)
    if "strategies" in parts:
        strategies.report(cases, 0.2 * scale, arguments.threads)
    if "sizes" in parts:
        drawn_sizes.report(
            draws=1 if quick else 16,
            seed=arguments.seed,
            seconds=0.02 * scale,
            match="".join(arguments.match),
            usual_elements=1 << (10 if quick else 20),
        )


if __name__ == "__main__":
    main()
