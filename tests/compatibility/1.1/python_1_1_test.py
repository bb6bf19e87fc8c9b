"""The Python names that are new in 1.1."""

import ast
from pathlib import Path

import hoststream


def test_triton_has_push_relaxed():
    """Importing the module takes Triton, so this reads its source."""
    body = ast.parse(Path(hoststream.__file__).with_name("triton.py").read_text()).body
    values = {
        ast.unparse(node.targets[0]): node.value for node in body if isinstance(node, ast.Assign)
    }
    assert "push_relaxed" in ast.literal_eval(values["__all__"])
    functions = {node.name: node.args for node in body if isinstance(node, ast.FunctionDef)}
    arguments = functions["push_relaxed"]
    names = [argument.arg for argument in arguments.args]
    assert names[:4] == ["handle", "layout", "fields", "mask"]
    assert len(names) - len(arguments.defaults) <= 3
    assert ast.literal_eval(arguments.defaults[0]) is True
