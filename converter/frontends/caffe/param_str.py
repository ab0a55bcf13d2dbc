"""Read the settings of a Python layer, without running anything."""

import ast
import contextlib
from typing import Any

from ortops.converter.frontends.common.records import Entry, Fields
from ortops.errors import ConversionError


def literal_fields(text: str, line: int) -> Fields:
    """Read a `param_str` such as "'stride': 16". Some layers take it as Python, others as YAML."""
    for read in (_python, _yaml):
        with contextlib.suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return {
                str(key): [Entry(str(v), line) for v in (x if isinstance(x, list | tuple) else [x])]
                for key, x in read(text).items()
            }
    raise ConversionError(f"cannot read param_str {text[:80]!r} as keys and values")


def _python(text: str) -> dict[Any, Any]:
    inner = ",".join(filter(str.strip, text.strip().strip("{}").split("\n")))
    tree = ast.parse(f"{{{inner}}}", mode="eval").body
    if not isinstance(tree, ast.Dict):
        raise ValueError
    keys = [k.id if isinstance(k, ast.Name) else k and ast.literal_eval(k) for k in tree.keys]
    return dict(zip(keys, map(ast.literal_eval, tree.values), strict=True))


def _yaml(text: str) -> dict[Any, Any]:
    import yaml

    class Loader(yaml.SafeLoader):
        """Of the tags that make Python objects, it knows the tuple alone."""

    yaml.add_constructor("tag:yaml.org,2002:python/tuple", Loader.construct_yaml_seq, Loader)
    try:
        # Aliases would let a short text stand for a huge value.
        aliased = any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, Loader))
        values = None if aliased else yaml.load(text, Loader)
    except yaml.YAMLError as error:
        raise ValueError from error
    if not isinstance(values, dict):
        raise ValueError
    return values
