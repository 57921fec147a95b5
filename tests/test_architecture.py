"""What import-linter's contracts in pyproject.toml can't say."""

import ast
from collections import defaultdict

import grimp

from support.workspace import CHECKOUT

SOURCE = CHECKOUT / "src/envkiln"


def test_no_two_folders_import_each_other():
    """A folder and one inside it count too."""
    graph = grimp.build_graph("envkiln", cache_dir=None)

    def folder(module):
        return module if graph.find_children(module) else module.rpartition(".")[0]

    edges = {
        (folder(one), folder(other)) for one in graph.modules for other in graph.find_modules_directly_imported_by(one)
    }
    # The top's lazy names are the API, which nothing inside imports.
    assert sorted(edge for edge in edges if edge[0] < edge[1] and edge[::-1] in edges and "envkiln" not in edge) == []
    assert graph.find_modules_that_directly_import("envkiln") == set()


def test_a_class_name_has_one_meaning():
    homes = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(path.relative_to(SOURCE)))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
