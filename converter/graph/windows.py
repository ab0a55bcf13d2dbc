"""The sliding window of a convolution or a pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir


@dataclass(frozen=True)
class Window:
    """Each field has an entry for each spatial axis. `after` defaults to `before`."""

    kernel: Sequence[int]
    strides: Sequence[int] = ()
    before: Sequence[int] = ()  # padding
    after: Sequence[int] = ()
    dilations: Sequence[int] = ()

    def __post_init__(self) -> None:
        ones, zeros = [1] * len(self.kernel), [0] * len(self.kernel)
        usual = {"kernel": ones, "strides": ones, "before": zeros, "dilations": ones}
        for name, default in (usual | {"after": self.before or zeros}).items():
            object.__setattr__(self, name, tuple(getattr(self, name) or default))

    @staticmethod
    def square(size: int, stride: int = 1, pad: int = 0) -> "Window":
        return Window([size] * 2, [stride] * 2, [pad] * 2)

    @staticmethod
    def read(node: ir.Node) -> "Window | None":
        """Return a node's window, if it spells one out and rounds down."""
        attributes = node.attributes
        kernel, strides, pads, dilations = (
            attributes.get_ints(name, ())
            for name in ("kernel_shape", "strides", "pads", "dilations")
        )
        if not kernel or "auto_pad" in attributes or attributes.get_int("ceil_mode"):
            return None
        return Window(kernel, strides, pads[: len(kernel)], pads[len(kernel) :], dilations)

    @property
    def pads(self) -> tuple[int, ...]:
        return (*self.before, *self.after)

    @property
    def attributes(self) -> dict[str, Sequence[int]]:
        plain = {"kernel_shape": self.kernel, "strides": self.strides, "pads": self.pads}
        return plain | ({"dilations": self.dilations} if max(self.dilations) > 1 else {})

    @property
    def is_pointwise(self) -> bool:
        return max(self.kernel) == 1 and not any(self.pads)

    @property
    def has_empty_windows(self) -> bool:
        return any(max(p) >= k for k, *p in zip(self.kernel, self.before, self.after, strict=True))

    def spare(self, axis: int) -> int:
        """The padding less the window's span: what a size gains before it is strided."""
        span = (self.kernel[axis] - 1) * self.dilations[axis] + 1
        return self.before[axis] + self.after[axis] - span

    def positions(self, axis: int, size: Any) -> Any:
        """Count the windows along an axis whose size is a number or a `Dim`."""
        return (size + (self.spare(axis) + self.strides[axis])) // self.strides[axis]
