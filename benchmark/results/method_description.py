"""What a method's object says about itself, read without fitting it or importing its libraries."""

import dataclasses
import inspect
import reprlib
from annotationlib import Format

from rulbench.core import Method
from rulbench.results.records import MethodDescription
lazy from rulbench.methods.parts.torch_adapter import Network

SHORT_REPR = reprlib.Repr(maxstring=80, maxtuple=12, maxlist=12)


def describe_method(method: Method) -> MethodDescription:
    docstring = method.__doc__ or ""
    if type(method) is Network:  # Its own docstring and signature are those of the adapter.
        build, values = method.build, method.build_params.copy()
        values |= {field.name: getattr(method, field.name) for field in dataclasses.fields(method)}
        has_docstring = inspect.isfunction(build) or inspect.isclass(build)
        docstring = (has_docstring and build.__doc__) or "A module that `rulbench.Network` trains."
    else:
        # Evaluating the annotations would resolve lazy imports, such as that of torch.
        names = inspect.signature(type(method), annotation_format=Format.STRING).parameters
        values = {name: getattr(method, name, ...) for name in names if name != "name"}
    return MethodDescription(
        inspect.cleandoc(docstring),
        {name: SHORT_REPR.repr(value) for name, value in values.items() if _is_literal(value)},
    )


def _is_literal(value: object) -> bool:
    """Test whether `value` prints the same in every process, as a function or a model may not."""
    if isinstance(value, tuple | list):
        return all(map(_is_literal, value))
    return isinstance(value, int | float | str | None)
