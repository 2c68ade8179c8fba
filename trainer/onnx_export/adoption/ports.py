"""The shape and type of an external model's inputs."""

import math
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from ....core.errors import BadInput


class InputPort(NamedTuple):
    """A numeric tensor input. A dimension that the model leaves free is None."""

    name: str
    element_type: int
    dimensions: tuple[int | None, ...]

    @property
    def dtype(self) -> np.dtype:
        """The NumPy type of the port's elements."""
        return helper.tensor_dtype_to_np_dtype(self.element_type)

    @property
    def min_size(self) -> int:
        """The number of values for one robot, with each free dimension at 1."""
        return math.prod(dimension or 1 for dimension in self.dimensions)

    def resolve_shape(self, size: int) -> list[int] | None:
        """Return the shape that holds one robot's `size` values, or None if there is none.

        The last free dimension takes the values that remain, unless it is the batch axis.
        """
        shape = [dimension or 1 for dimension in self.dimensions]
        free_axes = [axis for axis, dimension in enumerate(self.dimensions) if dimension is None]
        if free_axes and (free_axes[-1] > 0 or len(shape) == 1):
            shape[free_axes[-1]] = max(size // self.min_size, 1)
        return shape if math.prod(shape) == size else None

    def format_shape(self) -> str:
        """Return the name and the shape, such as `obs [?, 48]`."""
        return f"{self.name} [{', '.join(str(dimension or '?') for dimension in self.dimensions)}]"


def validate_numeric_tensor(value: onnx.ValueInfoProto, role: str) -> None:
    """Raise BadInput unless the input or output `value` is a tensor of numbers."""
    if (kind := value.type.WhichOneof("value")) != "tensor_type":
        raise BadInput(f"its {role} {value.name!r} is a {str(kind).removesuffix('_type')}, expected a tensor")
    element_type = value.type.tensor_type.elem_type
    if not element_type or helper.tensor_dtype_to_np_dtype(element_type).kind not in "fiub":
        type_name = onnx.TensorProto.DataType.Name(element_type).lower()
        raise BadInput(f"its {role} {value.name!r} has the element type {type_name}, expected numbers")


def describe_input(value: onnx.ValueInfoProto) -> InputPort:
    """Return the port of a graph input. One without a declared shape is taken as [batch, values]."""
    validate_numeric_tensor(value, "input")
    tensor_type = value.type.tensor_type
    if not tensor_type.HasField("shape"):
        return InputPort(value.name, tensor_type.elem_type, (None, None))
    dimensions = tuple(
        dimension.dim_value if dimension.dim_value > 0 else None for dimension in tensor_type.shape.dim
    )
    return InputPort(value.name, tensor_type.elem_type, dimensions)
