"""The front end and the builder have no import circles, even among types."""

from graphlib import TopologicalSorter

import grimp


def test_no_circles():
    graph = grimp.build_graph("mdplang", cache_dir=None)
    modules = {
        each for each in graph.modules if each.startswith(("mdplang.language", "mdplang.dynamics", "mdplang.kernels"))
    }
    imports = {each: graph.find_modules_directly_imported_by(each) & modules for each in modules}
    assert set(TopologicalSorter(imports).static_order()) == modules
