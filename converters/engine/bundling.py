"""Gives a model with `ascend` nodes what it needs to load anywhere: attributes, imports and function bodies."""

from collections import Counter, defaultdict

import onnx_ir as ir

from ascend_onnx.converters.engine.editor import attribute_for
from ascend_onnx.converters.engine.scopes import settled_depths
from ascend_onnx.graph.analysis import structure
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.errors import InputError
from ascend_onnx.ops.domain.definition import DOMAIN, FIRST_FUNCTION_OPSET, VERSION, Attributes, Definition, Malformed
from ascend_onnx.ops.domain.functions import function_for
from ascend_onnx.ops.domain.registry import BY_NODE_TYPE, definition_of

DEFAULT_OPSET = 20  # for a model that has only ascend nodes, and so imports no standard opset
_FUNCTIONS_IR_VERSION = 8
_ANY_VERSION = 1000  # what onnxruntime imports in every model that it saves, once the library is in the process


def ascend_nodes(root: ir.Graph) -> list[ir.Node]:
    return [node for node in structure.nodes_within(root) if node.domain == DOMAIN]


def element_of(facts: Facts, node: ir.Node) -> int | None:
    return facts[node.inputs[0] if BY_NODE_TYPE[node.op_type].result else node.outputs[0]].type


def check_node(facts: Facts, node: ir.Node) -> None:
    """Raises, naming the node, if what is known of it breaks its operator's specification."""
    try:
        op = definition_of(node.op_type)
        operands = list(map(facts.operand, node.inputs))
        for spec in op.attributes:
            if spec.shapes_body and spec.name in node.attributes and node.attributes[spec.name].is_ref():
                raise Malformed(f"attribute {spec.name} cannot come from the caller of a function")
        op.check_outputs(structure.attribute_values(node), len(node.outputs))
        op.fitted(structure.attribute_values(node)).element_type(operands)
        if node in facts.attributes:
            op.infer({name: each.value for name, each in facts.attributes[node].items()}, operands)
    except Malformed as error:
        raise InputError(f"node {structure.label(node)!r} ({DOMAIN}.{node.op_type}): {error}") from None


def check_version(model: ir.Model) -> None:
    version = model.opset_imports.get(DOMAIN, VERSION)
    if version not in (VERSION, _ANY_VERSION):
        raise InputError(f"the model imports version {version} of the {DOMAIN} domain; this release has {VERSION}")


def _raise_ir_version(model: ir.Model) -> None:
    if model.ir_version < 4:
        # Until version 4 every initializer is listed as an input. Left so, it would stop being a constant.
        for graph in structure.graphs_within(model.graph):
            kept = [value for value in graph.inputs if not value.is_initializer()]
            graph.inputs.clear()
            graph.inputs.extend(kept)
    model.ir_version = max(model.ir_version, _FUNCTIONS_IR_VERSION)


def _known_attributes(op: Definition, node: ir.Node) -> Attributes:
    """All but those that the node takes from the caller of its function."""
    values = {each.name: each.default for each in op.attributes} | structure.attribute_values(node)
    return {name: value for name, value in values.items() if value is not None}


def _function_for(model: ir.Model, facts: Facts, op: Definition, nodes: list[ir.Node]) -> ir.Function:
    elements = {element_of(facts, node) or 0 for node in nodes}
    calls = [_known_attributes(op, node) for node in nodes]
    nested = any(node.graph is not model.graph for node in nodes)
    types = op.element_types if 0 in elements else elements
    depths = settled_depths(model, facts) if nested else Counter()
    delayed = any(depths[node.graph] for node in nodes)
    function = function_for(op, model.opset_imports[""], types, calls, nested=nested, delayed=delayed)
    function.name = nodes[0].op_type
    return ir.serde.deserialize_function(function)


def _same_body(left: ir.Function, right: ir.Function) -> bool:
    try:
        first, second = map(ir.serde.serialize_function, (left, right))
    except ir.serde.SerdeError:
        return False  # a damaged body is replaced
    return bool(first.node == second.node and first.opset_import == second.opset_import)


def _complete_node(node: ir.Node) -> bool:
    """onnx.reference and onnx.inliner ignore a function's defaults."""
    lacking = [each for each in BY_NODE_TYPE[node.op_type].attributes if each.name not in node.attributes]
    added = [each for each in lacking if each.default is not None]
    node.attributes.update({each.name: attribute_for(each.name, each.default) for each in added})
    return bool(added)


def _number_variants(model: ir.Model) -> bool:
    """Gives nodes that need different bodies different types, and drops the functions that this leaves unused."""
    changed, variants = False, defaultdict[str, dict[str, int]](dict)
    for node in (each for root in structure.roots(model) for each in ascend_nodes(root)):
        op = BY_NODE_TYPE[node.op_type]
        numbers = variants[op.name]
        number = numbers.setdefault(op.variant(structure.attribute_values(node)), len(numbers))
        if number >= op.name_count:
            raise InputError(f"a model can have {op.name_count} different {op.name} programs, and this one has more")
        changed |= node.op_type != op.names[number]
        node.op_type = op.names[number]
    for name, numbers in variants.items():
        for spare in BY_NODE_TYPE[name].names[len(numbers) :]:
            changed |= model.functions.pop((DOMAIN, spare, ""), None) is not None
    return changed


def gets_a_function(op: Definition, opset: int, require_library: bool) -> bool:
    return opset >= max(op.body_opset(None, {}), FIRST_FUNCTION_OPSET if require_library else 0)


def bundle(model: ir.Model, facts: Facts, *, require_library: bool) -> bool:
    """Returns whether anything was missing."""
    changed, used = _number_variants(model), defaultdict[str, list[ir.Node]](list)
    for root in structure.roots(model):
        for node in ascend_nodes(root):
            used[node.op_type].append(node)
            for imports in (model.opset_imports, root.opset_imports):
                changed |= imports.get(DOMAIN) != VERSION or "" not in imports
                imports[DOMAIN] = VERSION
                imports.setdefault("", model.opset_imports.get("", DEFAULT_OPSET))
    for name, nodes in used.items():
        op, opset, function = BY_NODE_TYPE[name], model.opset_imports[""], model.functions.get((DOMAIN, name, ""))
        if gets_a_function(op, opset, require_library):
            wanted = _function_for(model, facts, op, nodes)
            if function is None or not _same_body(function, wanted):
                model.functions[DOMAIN, name, ""] = wanted
                _raise_ir_version(model)
                changed = True
        for node in nodes:
            changed |= _complete_node(node)
    return changed


def needs_library(model: ir.Model, facts: Facts) -> bool:
    """Whether some `ascend` node has no function body that works for it."""
    for node in (each for root in structure.roots(model) for each in ascend_nodes(root)):
        needed = BY_NODE_TYPE[node.op_type].body_opset(element_of(facts, node), structure.attribute_values(node))
        if node.op_identifier() not in model.functions or model.opset_imports[""] < needed:
            return True
    return False


def drop_import(model: ir.Model, domain: str) -> None:
    """Removes the domain's import wherever no node uses it."""
    roots = structure.roots(model)
    unused = [root for root in roots if all(node.domain != domain for node in structure.nodes_within(root))]
    for root in unused:
        if root is not model.graph or len(unused) == len(roots):
            root.opset_imports.pop(domain, None)
