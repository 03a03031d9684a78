"""Models at and past the limits on nesting and calls, and with cycles."""

import onnx

from ascend_onnx.graph.limits import MAX_CALL_DEPTH, MAX_NESTING


def with_functions(body, *functions):
    imports = 'opset_import: ["": 20, "local": 1]'
    text = f"<ir_version: 10, {imports}> g (float[2] x, bool c) => (float[2] y) {{ {body} }}"
    return onnx.parser.parse_model(text + "".join(f'<domain: "local", {imports}> {each}' for each in functions))


def branch(output, body, result):
    otherwise = f"e () => (float[2] {result}e) {{ {result}e = Neg(x) }}"
    return f"{output} = If<then_branch = t () => (float[2] {result}) {{ {body} }}, else_branch = {otherwise}>(c)"


def nested(depth):
    body = f"y{depth} = Abs(x)"
    for level in reversed(range(depth)):
        body = branch(f"y{level or ''}", body, f"y{level + 1}")
    return with_functions(body)


def call_chain(depth, last="y = Neg(x)"):
    callers = (f"F{level} (x) => (y) {{ y = local.F{level + 1}(x) }}" for level in range(1, depth))
    return with_functions("y = local.F1(x)", *callers, f"F{depth} (x) => (y) {{ {last} }}")


def calling(*functions):
    return with_functions("y = local.F(x, c)", *functions)


BAD_CALLS = {
    "direct": (calling("F (x, c) => (y) { y = local.F(x, c) }"), "'F' calls itself"),
    "through another": (
        calling("F (x, c) => (y) { y = local.G(x, c) }", "G (x, c) => (y) { y = local.F(x, c) }"),
        "calls itself",
    ),
    "in a branch": (calling(f"F (x, c) => (y) {{ {branch('y', 'a = local.F(x, c)', 'a')} }}"), "calls itself"),
    "in a default": (
        calling("""F <b: graph = t () => (float[2] a) { a = local.F(x, c) }> (x, c) => (y) {
            y = If<then_branch: graph = @b, else_branch: graph = @b>(c) }"""),
        "calls itself",
    ),
    "long chain": (call_chain(MAX_CALL_DEPTH + 1), f"more than {MAX_CALL_DEPTH} deep"),
}
BAD_STRUCTURES = {
    **BAD_CALLS,
    "cycle": (with_functions("a = Add(x, y) y = Neg(a)"), "has a cycle"),
    "cycle in a function": (calling("F (x, c) => (y) { y = Add(x, y) }"), "'F' has a cycle: node 'y'"),
    "cycle in a branch": (with_functions(branch("y", "a = Neg(a)", "a")), "'t' has a cycle: node 'a'"),
    "cycle through a branch": (with_functions(branch("y", "a = Neg(y)", "a")), "'g' has a cycle: node 'y'"),
    "nesting": (nested(MAX_NESTING + 1), f"nested more than {MAX_NESTING}"),
}
