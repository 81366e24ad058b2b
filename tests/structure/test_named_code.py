"""Code that the package names in a string, where no checker sees it, exists."""

import ast
import importlib
import importlib.util
import pkgutil
import re

import pytest

from samples import REPOSITORY
from ttlit.commands.cli import COMMANDS

PACKAGE = REPOSITORY / "runner" / "ttlit"
NAME = re.compile(r"ttlit(\.\w+)+(:\w+)?")
IMPORT = re.compile(r"from (ttlit[\w.]+) import (\w+)")


def strings(source, module):
    """Each string, with an f-string's `__name__` and constants filled in. None marks an unknown part."""
    tree = ast.parse(source)
    constants = {"__name__": module}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            constants[ast.unparse(node.targets[0])] = node.value.value

    def visit(node):
        if isinstance(node, ast.JoinedStr):
            yield [
                part.value if isinstance(part, ast.Constant) else constants.get(ast.unparse(part.value))
                for part in node.values
            ]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield [node.value]
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            for child in ast.iter_child_nodes(node):
                yield from visit(child)

    return visit(tree)


def names_in(source, module):
    for parts in strings(source, module):
        if parts == ["ttlit.commands.", None]:
            yield from (f"ttlit.commands.{command}:main" for command in COMMANDS)
            continue
        text = "".join("UNKNOWN" if part is None else str(part) for part in parts)
        if NAME.fullmatch(text):
            yield text
        yield from map(":".join, IMPORT.findall(text))


def all_names():
    for path in sorted(PACKAGE.rglob("*.py")):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        yield from names_in(path.read_text(), module)


@pytest.mark.parametrize("name", sorted(set(all_names())))
def test_it_resolves(name):
    assert callable(pkgutil.resolve_name(name)) if ":" in name else importlib.util.find_spec(name)


def test_every_way_to_write_a_name_is_found():
    source = """
JOBS = "ttlit.a"
submit("ttlit.b:plain", f"{JOBS}:built", f"{__name__}:own", f"ttlit.{anything}", "from ttlit.c import main")
"""
    assert list(names_in(source, "ttlit.here")) == [
        *("ttlit.a", "ttlit.b:plain", "ttlit.a:built", "ttlit.here:own", "ttlit.UNKNOWN", "ttlit.c:main")
    ]
