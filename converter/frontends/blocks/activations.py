"""Activations that are more than one ONNX operator, or take operands."""

from ortops.converter.graph import Tensor, op


def leaky(x: Tensor, slope: float) -> Tensor:
    return op.LeakyRelu(x, alpha=slope) if slope else op.Relu(x)


def clip(x: Tensor, low: float, high: float) -> Tensor:
    return op.Clip(x, float(low), float(high))


def swish(x: Tensor, beta: float = 1.0) -> Tensor:
    return x * op.Sigmoid(x * beta)


def mish(x: Tensor) -> Tensor:
    """x * tanh(softplus(x)), by way of Sigmoid: ONNX Runtime's Mish and Softplus are slow."""
    z = x * -1.0  # folds into the convolution before it
    s = op.Sigmoid(z)
    return z - z / op.HardSigmoid(s * s, alpha=0.5, beta=0.5)  # one pass for (1 + s * s) / 2
