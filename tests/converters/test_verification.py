"""What a verdict means: regions, the inputs that exercise them, and the blame for a difference."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from model_tools import floats, ints, parse

import ascend_onnx
from ascend_onnx.converters import examination
from ascend_onnx.converters.convert import stored_result
from ascend_onnx.converters.trial import Trial
from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.verify.regions import find_regions

HEAD = "(float[N, 8] x, int64[N] kind) => (float[N, 8] y)"
NOUGHT = np.float32(0)


def verdict(original, other, feeds=None, **options):
    """As `verify`, less its second process and its last word on unexercised regions."""
    trial = Trial(StoredModel(original), StoredModel(other), [feeds or {}], **options)
    return trial.run_here(lambda *_: None).verification


def examined(model, feeds=None):
    request = examination.Request(StoredModel(model))
    found = examination.Examination(request, [feeds or {}], run=Trial.run_here)
    return found.findings(request.convert(), timing_seconds=None).verification


@pytest.fixture
def spoil(monkeypatch):
    """Makes `convert` change each of its new nodes that has one of these words in its name."""

    def install(change, *words):
        honest = examination.convert

        def spoilt(*arguments, **options):
            result = honest(*arguments, **options)
            model = stored_result(result).proto
            for body in [each for each in walk.bodies(model) if getattr(each, "domain", "") != "ascend"]:
                for node in [each for each in body.node if each.domain == "ascend"]:
                    if any(word in node.name for word in words):
                        change(body, node)
            return result

        monkeypatch.setattr(examination, "convert", spoilt)

    return install


def negate(body, node):
    result, node.output[0] = node.output[0], node.output[0] + "_right"
    body.node.insert(list(body.node).index(node) + 1, onnx.helper.make_node("Neg", [node.output[0]], [result]))


# Generated inputs


@pytest.mark.parametrize(
    ("mask", "constant"),
    [
        ("m = Equal(kind, c)", 2),
        ("m = Equal(c, kind)", -100),
        ("m = Greater(kind, c)", 50_000),
        ("s = Sub(kind, c) m = Equal(s, c)", 7),
        ("k = Cast<to=1>(kind) m = Less(k, c)", np.float32(-3)),
        ("r = ReduceMax<keepdims=0>(x, one) m = Greater(r, c)", np.float32(1e4)),
        ("r = Gather<axis=1>(x, c) m = IsNaN(r)", 3),
    ],
)
@pytest.mark.parametrize("masked_first", [True, False])
def test_generated_inputs_reach_the_constants_that_either_model_compares_them_with(mask, constant, masked_first):
    steps = f"{mask} u = Unsqueeze(m, one) y = Where(u, nought, x)"
    pair = [parse(f"{HEAD} {{ {steps} }}", c=constant, one=[1], nought=NOUGHT), parse(HEAD + " { y = Identity(x) }")]
    assert verdict(*pair[:: 1 if masked_first else -1]).status == "different"


def test_a_lone_number_takes_each_constant_in_turn():
    text = """(float[8] x, int64 mode) => (float[8] y) {
        a = Equal(mode, five) b = Equal(mode, nine) n = Neg(x) s = %s(x) p = Where(a, n, x) y = Where(b, s, p) }"""
    assert verdict(*(parse(text % op, five=5, nine=9) for op in ("Sin", "Cos"))).status == "different"


def test_a_count_gets_no_huge_constant():
    text = "(int64 n) => (float[?] y) { m = Min(n, most) r = Range(zero, m, step) c = Cast<to=1>(r) y = %s(c) }"
    pair = (parse(text % op, most=2**40, zero=-9, step=1) for op in ("Neg", "Abs"))
    assert verdict(*pair).status == "different"


# Regions


@pytest.mark.parametrize(
    "hiding",
    ["z = Mul(t, nought) y = Add(x, z)", "m = Less(x, x) y = Where(m, t, x)", "z = Sub(t, t) y = Div(z, z)"],
    ids=["a zero", "a mask", "a NaN"],
)
def test_a_difference_that_the_outputs_hide_is_never_the_same(hiding):
    pair = (parse(f"{HEAD} {{ t = {op}(x) {hiding} }}", nought=NOUGHT) for op in ("Sin", "Cos"))
    assert ascend_onnx.verify(*pair).status == "not-verified"


def test_a_difference_in_a_few_elements_that_nans_hide_is_named():
    text = """(float[40, 8] x, float[2, 8] u) => (float[40, 8] y) {
        t = ScatterND<reduction="%s">(x, rows, u) y = ScatterND<reduction="add">(t, rows, nans) }"""
    pair = (parse(text % how, rows=[[0], [1]], nans=floats(2, 8) * np.nan) for how in ("add", "mul"))
    result = verdict(*pair)
    assert (result.status, "differ inside, at the value 't'" in result.reason) == ("not-verified", True)


def test_one_idle_change_among_others_is_not_verified():
    text = HEAD + " { %s m = Greater(kind, two) u = Unsqueeze(m, one) %s }"
    first = parse(text % ("a = Identity(x)", "y = Where(u, nought, a)"), two=2, one=[1], nought=NOUGHT)
    second = parse(text % ("n = Neg(x) a = Neg(n)", "y = Identity(a)"), two=2, one=[1])
    result = ascend_onnx.verify(first, second, {"kind": ints(0, 1, 0)})
    assert (result.status, result.unexercised) == ("not-verified", ["y"])


@pytest.mark.parametrize(
    "other", ["t = Add(x, x) y = Neg(t)", "t = Shape(x) s = Add(x, x) n = Neg(s) y = Reshape(n, t)"]
)
def test_two_models_may_use_one_name_for_different_values(other):
    first = parse(HEAD + " { t = Neg(x) y = Add(t, t) }")
    assert verdict(first, parse(f"{HEAD} {{ {other} }}")).status == "same"


def test_other_weights_or_another_opset_make_a_region():
    def regions(*models):
        first, second = map(StoredModel, models)
        return [each.result for each in find_regions(first, [second]).all_regions()]

    text = HEAD + " { a = Mul(x, w) b = Softmax(a) y = Neg(b) }"
    model = parse(text, w=floats(8))
    assert regions(model, parse(text, w=floats(8))) == []
    assert regions(model, parse(text, w=floats(8) + 1)) == ["a"]
    assert regions(model, parse(text, opset=11, w=floats(8))) == ["y"]


# Conversions

PICK = '["pick"] {} = Gather<axis=1>({}, i)'
PORTS = "(float[B, 5] x, int64[K] i, bool go) => (float[] y)"
PLACES = {
    "behind a zero": PICK.format("p", "x") + " q = Sin(p) z = Mul(q, nought) s = ReduceSum(z) y = Add(x, s)",
    "fused": PICK.format("p", "x") + " y = Abs(p)",
    "behind noise": PICK.format("p", "x") + " r = RandomNormalLike(p) y = Add(p, r)",
    "after noise": "r = RandomNormalLike(x) " + PICK.format("y", "r"),
    "in a branch": f"""y = If(go) <then_branch = a () => (float[] t) {{ {PICK.format("p", "x")} t = Sin(p) }},
        else_branch = b () => (float[] e) {{ e = Neg(x) }}>""",
    "in the other branch": f"""y = If(go) <then_branch = a () => (float[] t) {{ t = Neg(x) }},
        else_branch = b () => (float[] e) {{ {PICK.format("p", "x")} e = Abs(p) }}>""",
    "in a later iteration": f"""empty = Mul(x, nought) y = Loop(three, "", empty) <body = b (int64 n, bool c,
        float[B, 5] s) => (bool d, float[B, 5] t) {{ d = Identity(c) {PICK.format("p", "s")} q = Abs(p)
        r = ReduceSum(q) t = Add(x, r) }}>""",
    "in a function": "y = local.f<axis=1>(x, i)",
}
FUNCTION = """<domain: "local", opset_import: ["": 20]> f <axis> (x, i) => (y) {
    ["pick"] p = Gather<axis: int = @axis>(x, i) y = Abs(p) }"""


def placed(place):
    function = FUNCTION if "function" in place else ""
    return parse(f"{PORTS} {{ {PLACES[place]} }} {function}", imports=', "local": 1', nought=NOUGHT, three=3)


@pytest.mark.parametrize("place", PLACES)
def test_a_rewrite_is_verified_wherever_it_lies(place, spoil):
    result = examined(placed(place))
    assert (result.status, result.unexercised, "random" in result.reason) == ("same", [], "noise" in place)
    spoil(negate, "pick")
    result = examined(placed(place))
    assert (result.status, result.at_fault) == ("different", ["pick"])


def test_a_random_model_and_its_conversion_are_the_same_for_verify_too():
    model = placed("after noise")
    converted = ascend_onnx.convert(model).model
    assert ascend_onnx.verify(model, converted).status == "same"
    negate(converted.graph, next(node for node in converted.graph.node if node.domain == "ascend"))
    assert ascend_onnx.verify(model, converted).status == "different"


TWO = f"""{PORTS} {{ ["first"] f = Gather<axis=1>(x, i) y = If(go) <
    then_branch = a () => (float[] t) {{ n = Sin(x) {PICK.format("t", "n")} }},
    else_branch = b () => (float[] e) {{ e = Neg(f) }}> }}"""


def test_a_rewrite_that_the_inputs_do_not_exercise_is_named(cli):
    onnx.save(parse(TWO), "two.onnx")
    np.save("no.npy", np.array(False))
    status, printed = cli("convert two.onnx -o out.onnx --no-timing --input go=no.npy")
    assert (status, "Verified: the same bits" in printed) == (0, True)
    assert "did not exercise 1 rewrite, at pick" in printed
    status, printed = cli("verify two.onnx out.onnx --input go=no.npy")
    assert (status, "did not exercise 1 rewrite" in printed) == (0, True)


def test_inputs_that_exercise_no_rewrite_verify_nothing():
    result = examined(placed("in a branch"), {"go": np.array(False)})
    assert (result.status, result.unexercised) == ("not-verified", ["pick"])


def test_verify_runs_the_function_bodies():
    model = placed("behind a zero")
    converted = ascend_onnx.convert(model).model
    (function,) = converted.functions
    function.node.append(onnx.helper.make_node("Neg", [function.output[0]], ["spoilt"]))
    function.output[0] = "spoilt"
    result = verdict(model, converted)
    assert (result.status, "without the library" in result.reason) == ("different", True)


# Blame, and what is written

NAMES = ["one", "it's two", "three", "four", "five"]
LINKS = (
    f'["{name}"] p{at} = Gather<axis=1>({f"x{at - 1}" if at else "x"}, i) x{at} = Sin(p{at})'
    for at, name in enumerate(NAMES)
)
CHAIN = parse(f"(float[B, 5] x, int64[5] i) => (float[] x4) {{ {' '.join(LINKS)} }}")


def break_loading(body, node):
    body.node.append(onnx.helper.make_node("NoSuchOp", node.output, [node.output[0] + "_unread"]))


@pytest.mark.parametrize("change", [negate, break_loading])
def test_the_rewrites_at_fault_are_found_among_the_others(spoil, change):
    spoil(change, "two", "five")
    result = examined(CHAIN)
    assert (result.status, result.at_fault) == ("different", ["it's two", "five"])
    flags = shlex.split(result.reason.rpartition("Convert again with")[2])
    assert flags == ["--exclude-nodes", "it's two", "--exclude-nodes", "five"]


def test_nothing_is_written_until_the_rewrite_at_fault_is_excluded(cli, spoil):
    onnx.save(CHAIN, "chain.onnx")
    spoil(negate, "three")
    status, printed = cli("convert chain.onnx -o out.onnx --no-timing --json")
    verification = json.loads(printed)["verification"]
    assert (status, Path("out.onnx").exists(), verification["at_fault"]) == (1, False, ["three"])
    assert "At fault: GatherV2 at three." in verification["reason"]
    assert cli("convert chain.onnx -o out.onnx --no-timing --exclude-nodes three")[0] == 0


FUSSY = '(float[B, 5] x, int64[K] i) => (float[] y) { ["pick"] g = Gather<axis=1>(x, i) y = Reshape(g, shape) }'


def test_an_unverified_result_replaces_its_original_only_on_request(cli):
    onnx.save(parse(FUSSY, shape=[7, 11]), path := Path("fussy.onnx"))
    before = path.read_bytes()
    status, printed = cli("convert fussy.onnx -o ./fussy.onnx")
    assert (status, path.read_bytes() == before, "only with --no-verify" in printed) == (1, True, True)
    assert cli("convert fussy.onnx -o other.onnx")[0] == cli("convert fussy.onnx -o fussy.onnx --no-verify")[0] == 0
    assert path.read_bytes() == Path("other.onnx").read_bytes() != before


def test_an_unverified_result_must_load(cli, spoil):
    onnx.save(parse(FUSSY, shape=[7, 11]), "fussy.onnx")
    spoil(break_loading, "pick")
    status, printed = cli("convert fussy.onnx -o out.onnx")
    assert (status, Path("out.onnx").exists(), "cannot load the converted model" in printed) == (1, False, True)
    assert "--exclude-nodes pick" in printed


def test_a_model_that_onnxruntime_cannot_load_is_written_only_on_request(cli):
    onnx.save(parse(FUSSY.replace("Reshape(g, shape)", "vendor.Own(g)"), imports=', "vendor": 1'), "own.onnx")
    status, printed = cli("convert own.onnx -o out.onnx")
    assert (status, Path("out.onnx").exists()) == (1, False)
    assert "cannot load the original" in printed and "only with --no-verify" in printed
    assert cli("convert own.onnx -o out.onnx --no-verify")[0] == 0
