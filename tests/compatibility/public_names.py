"""Finds the public names in the sources. These are patterns that fit our style, not compilers."""

import ast
import re

NOISE = r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/'


def code_of(path):
    """C or C++ without comments and strings."""
    return re.sub(NOISE, " ", path.read_text(), flags=re.S)


def c_names(path):
    """The functions, types, constants and fields of the C header."""
    code = code_of(path)
    names = set(re.findall(r"\b(?:hoststream|HOSTSTREAM)_\w+", code)) - {"HOSTSTREAM_H_"}
    for fields in re.findall(r"struct \w+ \{(.*?)\}", code, re.S):
        names.update(re.findall(r"(\w+);", fields))
    return names


def cpp_names(path):
    """(owner, name) for each public declaration, member and macro. Operators are left out."""
    code = code_of(path)
    names = {("", macro) for macro in re.findall(r"^#define (\w+)", code, re.M)}
    code = re.sub(r"^#(.*\\\n)*.*|\[\[.*?\]\]", "", code, flags=re.M)
    scopes = [["", "namespace", True]]  # Each has an owner, a kind, and whether it is public here.
    for head, end in re.findall(r"([^;{}]*)([;{}])", _without(r"\([^()]*\)", "@", code)):
        owner, kind, _ = scopes[-1]
        for label in re.findall(r"\b(public|protected|private):", head):
            scopes[-1][2] = label != "private"
        head = _without(r"<[^<>]*>", " ", head)
        opened = re.search(r"\b(namespace|enum|class|struct|union) +(?:class +)?([\w:]+)", head)
        if all(public for _, _, public in scopes) and not (opened and opened[1] == "namespace"):
            if opened:
                found = [opened[2]]
            elif kind == "enum":
                found = re.findall(r"(?:^|,)\s*(\w+)", head)
            else:
                found = [] if "operator" in head else re.findall(r"(\w+)\s*(?:[@=[]|$)", head)[:1]
            names.update(
                (owner, name) for name in found if re.match("(?!static_assert)[A-Za-z]", name)
            )
        if end == "}":
            scopes.pop()
        elif end == "{" and not opened:
            scopes.append(["", "body", False])
        elif end == "{" and opened[1] == "namespace":
            scopes.append(["", "namespace", "detail" not in opened[2]])
        elif end == "{":
            scopes.append([opened[2], opened[1], opened[1] != "class"])
    return names


def _without(brackets, mark, code):
    """Replaces nested brackets and what they hold, from the inside out."""
    while re.search(brackets, code):
        code = re.sub(brackets, mark, code)
    return code


def python_names(package):
    """(name, parameter) for all that a module exports, with "" for the name itself.

    The name is that of a function, a class or a method. A dataclass's fields are its parameters.
    """
    bodies = [ast.parse(path.read_text()).body for path in package.glob("_*.py")]
    exported = _exported(package / "__init__.py")
    names = {(name, "") for name in exported}
    nodes = [node for body in bodies for node in body]
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    for node in nodes:
        if getattr(node, "name", None) not in exported:
            continue
        for member in _members(node, classes) if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(member, ast.AnnAssign):
                names.add((node.name, member.target.id))
            elif isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
                name = node.name if member.name == "__init__" else member.name
                if not name.startswith("_"):
                    names.update((name, word) for word in ["", *_parameters(member)])
    return names


def _members(node, classes):
    """Those of a class, and the methods that it inherits from the package's other classes."""
    bases = [classes[name] for name in map(ast.unparse, node.bases) if name in classes]
    inherited = [member for base in bases for member in _members(base, classes)]
    return node.body + [member for member in inherited if getattr(member, "name", "_")[0] != "_"]


def triton_names(path):
    """The names that the module exports, and their parameters."""
    names = _exported(path)
    functions = [
        node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef)
    ]
    return names | {word for node in functions if node.name in names for word in _parameters(node)}


def _exported(path):
    return set(
        ast.literal_eval(re.search(r"^__all__ = (\[.*?\])", path.read_text(), re.M | re.S)[1])
    )


def _parameters(function):
    names = {argument.arg for argument in function.args.args + function.args.kwonlyargs}
    return {name for name in names if name != "self" and not name.startswith("_")}
