"""Let commands share groups of options, each declared once as a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter, and hand the command the dataclasses."""
    parameters, groups = [], {}
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[parameter.name] = group
            parameters += [_as_option(field, group.__doc__) for field in dataclasses.fields(group)]
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        command(**given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _as_option(field: dataclasses.Field[Any], panel: str | None) -> inspect.Parameter:
    kind = str(field.type).lower()
    metavar = "N" if "int" in kind else "NUMBER" if "float" in kind else "" if "bool" in kind else "NAME"
    settings = {"metavar": metavar, **field.metadata}
    option = typer.Option(*settings.pop("flags"), rich_help_panel=panel, show_default=False, **settings)
    annotation: Any = Annotated[field.type, option]
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
    )
