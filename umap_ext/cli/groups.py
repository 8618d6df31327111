"""Let commands share groups of options, each declared once as a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter, and hand the command the dataclasses."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        _call(command, given)

    parameters = list(_flatten(command))
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flatten(owner: Callable[..., object]) -> Iterator[inspect.Parameter]:
    fields = getattr(owner, "__dataclass_fields__", {})
    for name, parameter in inspect.signature(owner).parameters.items():
        kind = parameter.annotation
        if dataclasses.is_dataclass(kind):
            yield from _flatten(parameter.annotation)
            continue
        if name in fields and fields[name].metadata:
            kind = Annotated[kind, _as_option(fields[name], owner.__doc__)]
        yield parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY, annotation=kind)


def _call(owner: Callable[..., object], given: dict[str, object]) -> object:
    arguments = {
        name: given[name] if name in given else _call(each.annotation, given)
        for name, each in inspect.signature(owner).parameters.items()
    }
    return owner(**arguments)


def _as_option(field: dataclasses.Field[Any], panel: str | None) -> object:
    kind = str(field.type).lower()
    metavar = "N" if "int" in kind else "NUMBER" if "float" in kind else "" if "bool" in kind else "NAME"
    settings = {"metavar": metavar, **field.metadata}
    return typer.Option(*settings.pop("flags"), rich_help_panel=panel, show_default=False, **settings)
