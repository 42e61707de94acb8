"""An import-linter contract that lists what may be imported, so that anything new is noticed."""

import sys

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output


class AllowList(Contract):
    """`source_modules` may import, directly or not, only each other and `allowed_modules`.

    A name covers the modules under it. `stdlib` covers Python's standard library, and `libraries`
    all other packages that are not ours. With `direct`, what the allowed modules import is free.
    """

    source_modules = fields.ListField(subfield=fields.StringField())
    allowed_modules = fields.ListField(subfield=fields.StringField())
    direct = fields.BooleanField(required=False)

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        allowed = {*self.source_modules, *self.allowed_modules}
        if "stdlib" in allowed:
            allowed |= sys.stdlib_module_names
        if "libraries" in allowed:
            allowed |= set(filter(graph.is_module_squashed, graph.modules))
        waiting = {each for name in self.source_modules for each in _with_children(graph, name)}
        seen, broken = set(), []
        while waiting:
            seen.add(importer := waiting.pop())
            for imported in graph.find_modules_directly_imported_by(importer):
                if not any(f"{imported}.".startswith(f"{name}.") for name in allowed):
                    broken.append(f"{importer} -> {imported}")
                elif not self.direct and imported not in seen:
                    waiting.add(imported)
        return ContractCheck(kept=not broken, metadata={"imports": sorted(broken)})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for line in check.metadata["imports"]:
            output.print_error(line)


def _with_children(graph: ImportGraph, name: str) -> set[str]:
    if name not in graph.modules:
        raise ValueError(f"{name} is not a module")
    return {name, *graph.find_descendants(name)}
