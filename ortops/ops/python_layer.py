"""Users' NumPy functions as float32 ops."""

import json
from collections.abc import Callable

import numpy as np

from ortops.ops.op import DOMAIN, Array, Op
from ortops.ops.state import state

DOMAIN_PREFIX = f"{DOMAIN}.python."


def python_op(name: str, function: Callable[..., object], inputs: int, outputs: int) -> str:
    """Make `function` the kernel of the op `name`, and return the op's domain (version 1).

    A node has one string attribute, `params`, a JSON object. The kernel calls
    `function(*arrays, **params)`, which returns an array or a sequence of arrays. The domain
    depends on the name and the two counts alone; a second call with those swaps the function.
    """
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(f"the name of a Python op must be an ASCII identifier, not {name!r}")
    if inputs < 0 or outputs < 1:
        raise ValueError(f"Python op {name} cannot have {inputs} inputs and {outputs} outputs")

    def kernel(_backend: str, *arrays: Array, params: str) -> tuple[Array, ...]:
        result = function(*arrays, **json.loads(params))
        results = result if isinstance(result, list | tuple) else [result]
        for item in results:
            if not isinstance(item, np.ndarray | np.generic):
                raise TypeError(f"Python op {name} returned {type(item).__name__}, not an array")
        if len(results) != outputs:
            raise ValueError(f"Python op {name} returned {len(results)} arrays, not {outputs}")
        return tuple(
            np.asarray(r).astype(np.float32, casting="same_kind", copy=False) for r in results
        )

    # Adding an op to a domain that is in use crashes live sessions, so each gets its own.
    domain = f"{DOMAIN_PREFIX}{name}.in{inputs}.out{outputs}"
    signature = ("float32",) * inputs, ("float32",) * outputs, {"params": "str"}
    state.layers[domain] = Op(domain, name, *signature, kernel)
    return domain


def layer_name(domain: str) -> str:
    return domain.removeprefix(DOMAIN_PREFIX).partition(".")[0]
