"""Array arithmetic that is recorded as an ONNX graph, and not carried out.

A forward pass is traced on one face. The first axis of every node grows with the faces, and the others are fixed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators, which take 8-bit maps with their channels last.


class Node:
    """The result of one operator on nodes and constant arrays. With no operator, it is an input of the graph."""

    __array_ufunc__ = None  # So that NumPy leaves `array + node` to the methods here.

    def __init__(
        self, operator: str, inputs: Sequence[Any], shape: Sequence[int], dtype: Any = np.float32, **attributes: Any
    ) -> None:
        self.operator, self.inputs, self.attributes = operator, inputs, attributes
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def apply(self, operator: str, *more: Any, dtype: Any = None, **attributes: Any) -> "Node":
        """An operator that keeps the shape."""
        return Node(operator, [self, *more], self.shape, dtype or self.dtype, **attributes)

    def _outline(self) -> np.ndarray:
        """An array of this shape that takes no memory, from which NumPy works out other shapes."""
        return np.broadcast_to(np.False_, self.shape)

    def _combine(self, operator: str, *operands: Any) -> "Node":
        inputs = [operand if isinstance(operand, Node) else np.asarray(operand, self.dtype) for operand in operands]
        return Node(operator, inputs, np.broadcast_shapes(*(operand.shape for operand in inputs)), self.dtype)

    def __add__(self, other: Any) -> "Node":
        return self._combine("Add", self, other)

    def __sub__(self, other: Any) -> "Node":
        return self._combine("Sub", self, other)

    def __rsub__(self, other: Any) -> "Node":
        return self._combine("Sub", other, self)

    def __mul__(self, other: Any) -> "Node":
        return self._combine("Mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, other: Any) -> "Node":
        return _product(self, other)

    def __rmatmul__(self, other: Any) -> "Node":
        return _product(other, self)

    def __getitem__(self, index: Any) -> "Node":
        """By numbers, slices without a step, `None` and `...`. The first axis must be taken whole."""
        parts = [part for part in (index if isinstance(index, tuple) else (index,)) if part is not None]
        if ... in parts:
            at = parts.index(...)
            parts[at : at + 1] = [slice(None)] * (len(self.shape) - len(parts) + 1)
        node = self
        for axis, part in enumerate(parts):
            kept = range(self.shape[axis])[part if isinstance(part, slice) else slice(part, part + 1 or None)]
            if len(kept) < self.shape[axis]:
                shape = (*node.shape[:axis], len(kept), *node.shape[axis + 1 :])
                node = Node("Slice", [node, *np.array([[kept.start], [kept.stop], [axis]])], shape, self.dtype)
        return node.reshape(*self._outline()[index].shape)

    def reshape(self, *shape: int) -> "Node":
        shape = self._outline().reshape(shape).shape
        source = self.inputs[0] if self.operator == "Reshape" else self
        if shape == source.shape:
            return source
        return Node("Reshape", [source, np.array([-1, *shape[1:]])], shape, self.dtype)

    def transpose(self, *axes: int) -> "Node":
        return Node("Transpose", [self], [self.shape[axis] for axis in axes], self.dtype, perm=axes)

    def swapaxes(self, first: int, second: int) -> "Node":
        axes = list(range(len(self.shape)))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(*axes)

    def astype(self, dtype: Any) -> "Node":
        return self.apply("Cast", dtype=dtype, to=ELEMENT_TYPES[np.dtype(dtype).name])


def _product(left: Any, right: Any) -> Node:
    if left.shape[-1] != right.shape[-2]:
        raise ValueError(f"cannot multiply {left.shape} by {right.shape}")
    shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    return Node("MatMul", [left, right], shape)


class Functions:
    """The part of NumPy that a forward pass may use."""

    @staticmethod
    def tanh(values: Node) -> Node:
        return values.apply("Tanh")

    @staticmethod
    def zeros_like(values: Node) -> Node:
        return values * 0

    @staticmethod
    def amax(values: Node, axes: tuple[int, ...]) -> Node:
        shape = [length for axis, length in enumerate(values.shape) if axis not in axes]
        return Node("ReduceMax", [values, np.array(axes)], shape, keepdims=0)

    @staticmethod
    def concatenate(parts: Sequence[Node], axis: int) -> Node:
        shape = np.concatenate([part._outline() for part in parts], axis).shape
        return Node("Concat", parts, shape, parts[0].dtype, axis=axis)
