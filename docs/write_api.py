"""Write api.md from the signatures and docstrings of the public names: `make api`."""

import inspect
import re
import textwrap
from annotationlib import Format
from pathlib import Path
from types import ModuleType

import umap_ext

INTRODUCTION = """# API reference

Every public name, written from the docstrings by `make api`. `help(name)` adds details and an example.
Estimators also have scikit-learn's `get_params` and `set_params`. The command has [its own page](cli.md).
"""


def public_names(module: ModuleType = umap_ext) -> dict[str, object]:
    """Map each dotted name to its class or function, those of the top level first."""
    own = {name: getattr(module, name) for name in module.__all__}
    found = {f"{module.__name__}.{name}": value for name, value in own.items() if not inspect.ismodule(value)}
    for inner in filter(inspect.ismodule, own.values()):
        found |= public_names(inner)
    return found


def members(value: object) -> dict[str, object]:
    """The public methods and properties that this package gives a class."""
    bases = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("umap_ext")]
    return {
        name: member
        for base in reversed(bases)
        for name, member in vars(base).items()
        if not name.startswith("_")
        and (isinstance(member, property) or inspect.isfunction(member))
        and getattr(member, "fget", member).__module__.startswith("umap_ext")
    }


def parameters(value: object) -> list[inspect.Parameter]:
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function):
        return []
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return [given for given in signature.parameters.values() if given.name != "self"]


def call(name: str, value: object) -> str:
    plain = [given.replace(annotation=given.empty) for given in parameters(value)]
    return name if isinstance(value, property) else f"{name}{inspect.Signature(plain)}"


def summary(value: object) -> str:
    return " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())


def entries(value: object, section: str) -> list[tuple[str, str]]:
    """Read the names and descriptions in one section of a numpydoc docstring."""
    found = re.search(rf"^{section}\n-+\n(.*?)(?:\n\n|\Z)", inspect.getdoc(value) or "", re.M | re.S)
    rows = []
    for names, kind, text in re.findall(
        r"^(\S.*?)(?: : (.*))?$((?:\n .*)*)", found[1] if found else "", re.M
    ):
        rows.append((f"`{names}`", ". ".join(filter(None, [kind, " ".join(text.split())]))))
    return rows


def table(heading: str, rows: list[tuple[str, str]]) -> list[str]:
    lines = [f"| {name} | {text.replace('|', '&#124;')} |" for name, text in rows]
    return ["\n".join([f"| {heading} | |", "| --- | --- |", *lines])] if rows else []


def describe(name: str, value: object) -> list[str]:
    signature = textwrap.fill(call(name, value), 110, subsequent_indent="    ", break_on_hyphens=False)
    attributes = entries(value, "Attributes")
    methods = [(f"`{call(*member)}`", summary(member[1])) for member in members(value).items()]
    return [
        f"### {name.removeprefix('umap_ext.')}",
        f"```text\n{signature}\n```",
        summary(value),
        *table("parameter", entries(value, "Parameters")),
        *table("attribute", attributes),
        *table("member", [row for row in methods if row[0] not in dict(attributes)]),
    ]


def page() -> str:
    parts, section = [INTRODUCTION.strip()], None
    for name, value in public_names().items():
        if (module := name.rpartition(".")[0]) != section:
            parts.append(f"## {(section := module)}")
        parts += describe(name, value)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
