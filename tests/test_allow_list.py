import pytest
from grimp import ImportGraph

from scripts.allow_list import AllowList


def broken(allowed, **options):
    graph = ImportGraph()
    graph.add_module("app.core")
    for library in ("re", "grpc"):
        graph.add_module(library, is_squashed=True)
    for importer, imported in [
        ("app.core.plan", "re"),
        ("app.core.plan", "app.text"),
        ("app.text", "grpc"),
    ]:
        graph.add_import(importer=importer, imported=imported)
    options |= {"source_modules": ["app.core"], "allowed_modules": allowed}
    return AllowList("rule", {}, options).check(graph, verbose=False).metadata["imports"]


@pytest.mark.parametrize(
    ("allowed", "options", "expected"),
    [
        (["stdlib", "app.text"], {}, ["app.text -> grpc"]),
        (["stdlib", "app.text"], {"direct": "true"}, []),
        (["libraries", "app.te"], {}, ["app.core.plan -> app.text"]),
        (["app.text", "grpc"], {}, ["app.core.plan -> re"]),
    ],
)
def test_an_import_that_is_not_listed_is_named(allowed, options, expected):
    assert broken(allowed, **options) == expected
