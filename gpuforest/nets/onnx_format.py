"""A graph as the bytes of an ONNX model.

The `onnx` package takes longer to import than a first prediction takes in all, so the few messages of `onnx.proto`
that a graph needs are written here. The tests read them back with that package.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuforest.nets.graph import ELEMENT_TYPES, RUNTIME_DOMAIN, Node

OPSET, IR_VERSION = 19, 9
_FLOAT, _INT, _INTS = 1, 2, 7  # Kinds of attribute.


def _varint(number: int) -> bytes:
    number, digits = number % 2**64, bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def _message(**fields: tuple[int, Any]) -> bytes:
    """Protocol Buffers, from each field's number and value. A list is a repeated field."""
    parts = []
    for number, values in fields.values():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value)]
            elif isinstance(value, float):
                parts += [_varint(number << 3 | 5), np.array(value, "<f4").tobytes()]
            else:
                content = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _constant(name: str, array: np.ndarray) -> bytes:
    element = ELEMENT_TYPES[array.dtype.name]
    return _message(dims=(1, list(array.shape)), data_type=(2, element), name=(8, name), raw_data=(9, array.tobytes()))


def _attribute(name: str, value: Any) -> bytes:
    if isinstance(value, float):
        return _message(name=(1, name), f=(2, value), type=(20, _FLOAT))
    if isinstance(value, int):
        return _message(name=(1, name), i=(3, value), type=(20, _INT))
    return _message(name=(1, name), ints=(8, list(value)), type=(20, _INTS))


def _operation(name: str, node: Node, sources: list[str]) -> bytes:
    domain, _, operator = node.operator.rpartition(".")
    attributes = [_attribute(*pair) for pair in node.attributes.items()]
    return _message(
        input=(1, sources),
        output=(2, name),
        name=(3, name),
        op_type=(4, operator),
        attribute=(5, attributes),
        domain=(7, domain),
    )


def _declaration(name: str, node: Node) -> bytes:
    lengths = [b"", *(_message(dim_value=(1, length)) for length in node.shape[1:])]
    tensor = _message(elem_type=(1, ELEMENT_TYPES[node.dtype.name]), shape=(2, _message(dim=(1, lengths))))
    return _message(name=(1, name), type=(2, _message(tensor_type=(1, tensor))))


def serialise(inputs: Sequence[Node], outputs: Sequence[Node]) -> bytes:
    """A model of all that the outputs depend on."""
    names = {id(node): f"v{number}" for number, node in enumerate(inputs)}
    operations, constants = [], []
    pending: list[Any] = list(outputs)
    while pending:  # Not by recursion, since a deep network would pass Python's limit.
        item, name = pending[-1], f"v{len(names)}"
        if id(item) in names:
            pending.pop()
        elif not isinstance(item, Node):
            names[id(item)] = name
            constants.append(_constant(name, np.asarray(item)))
        elif missing := [source for source in item.inputs if id(source) not in names]:
            pending += reversed(missing)
        else:
            names[id(item)] = name
            operations.append(_operation(name, item, [names[id(source)] for source in item.inputs]))
    given, results = ([_declaration(names[id(node)], node) for node in nodes] for nodes in (inputs, outputs))
    graph = _message(
        node=(1, operations), name=(2, "gpuforest"), initializer=(5, constants), input=(11, given), output=(12, results)
    )
    opsets = [_message(version=(2, OPSET)), _message(domain=(1, RUNTIME_DOMAIN), version=(2, 1))]
    return _message(ir_version=(1, IR_VERSION), graph=(7, graph), opset_import=(8, opsets))
