"""A field that is parsed and never read drops what the user wrote. This looks for such fields in all of spec/."""

import ast
import re
from collections import Counter, defaultdict

from support.workspace import CHECKOUT

MUTATORS = ("append", "extend", "update", "setdefault", "add")
ONLY_FOR_PEOPLE = ["FeatureFile.description"]


def last_name(node):
    """Return the word that an expression ends in, such as `pip` for cell.spec.pip."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "attr", None) or getattr(node, "id", None)


def fields_of(model):
    annotated = (node for node in model.body if isinstance(node, ast.AnnAssign))
    return [node.target.id for node in annotated if "ClassVar" not in ast.unparse(node.annotation)]


def reads_in(nodes):
    """Yield (receiver, field). Handing over a field of what the module itself fills in is no read: it is filled too."""
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    mutated = {id(node.value) for node in attributes if node.attr in MUTATORS}
    written = {id(node): node for node in attributes if isinstance(node.ctx, ast.Store) or id(node) in mutated}
    filled = {last_name(node.value) for node in written.values()} - {"self"}
    lists = (
        node.args if isinstance(node, ast.Call) else node.elts
        for node in nodes
        if isinstance(node, ast.Call | ast.Tuple)
    )
    handed_over = {id(node) for listed in lists for node in listed}
    for node in attributes:
        if id(node) not in written and not (id(node) in handed_over and last_name(node.value) in filled):
            yield last_name(node.value), node.attr
    # Fields are also read by unpacking, and by name.
    targets = (node for node in nodes if isinstance(node, ast.Tuple) and isinstance(node.ctx, ast.Store))
    yield from (("unpacked", last_name(name)) for target in targets for name in target.elts)
    if any(isinstance(node, ast.Call) and last_name(node) in ("getattr", "model_dump") for node in nodes):
        yield from (("by name", node.value) for node in nodes if isinstance(node, ast.Constant))


def unread_fields(source):
    """Where classes share a field's name, a read counts if its receiver is annotated or named as that class."""
    modules = {path: list(ast.walk(ast.parse(path.read_text()))) for path in source.rglob("*.py")}
    classes = [(path, node) for path, nodes in modules.items() for node in nodes if isinstance(node, ast.ClassDef)]
    holders = Counter(name for _, model in classes for name in fields_of(model))
    kinds, readers = defaultdict(set), defaultdict(set)
    for path, nodes in modules.items():
        for node in (node for node in nodes if isinstance(node, ast.arg | ast.AnnAssign | ast.FunctionDef)):
            if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
                word = getattr(node, "arg", None) or getattr(node, "name", None) or last_name(node.target)
                kinds[word] |= set(re.findall(r"\b[A-Z]\w+", ast.unparse(annotation)))
        for receiver, name in reads_in(nodes):
            readers[name].add((path, receiver))

    def is_read(home, model, name):
        bases = set(map(last_name, model.bases))
        family = {model.name, *bases, *(one.name for _, one in classes if model.name in map(last_name, one.bases))}
        special = {"unpacked": "NamedTuple" in bases, "by name": bool(bases)}
        return any(
            special[word]
            if word in special
            else path == home
            or holders[name] == 1
            or kinds[word] & family
            or (word and word != "self" and (not kinds[word] or word.strip("_") in model.name.lower()))
            for path, word in readers[name]
        )

    models = ((path, model) for path, model in classes if path.is_relative_to(source / "spec"))
    return [
        f"{model.name}.{name}" for home, model in models for name in fields_of(model) if not is_read(home, model, name)
    ]


def test_every_field_of_a_parsed_model_is_read():
    assert unread_fields(CHECKOUT / "src/envkiln") == ONLY_FOR_PEOPLE


def test_a_field_that_is_only_filled_in_is_found_despite_its_namesakes(tmp_path):
    (tmp_path / "spec").mkdir()
    for name, text in {
        "models": "class Parsed:\n    lines: list\n    limits: list\nclass Other:\n    limits: list\n",
        "reader": "def read(parsed: Parsed):\n    parsed.lines.append(1)\n    fill(parsed.limits)\n",
        "user": "def use(parsed: Parsed, other: Other):\n    return parsed.lines, other.limits\n",
    }.items():
        (tmp_path / "spec" / f"{name}.py").write_text(text)
    assert unread_fields(tmp_path) == ["Parsed.limits"]
