"""The package as a whole: its documentation, its imports and its notebook view."""

import inspect
from xml.etree import ElementTree

import pytest

import comte
import comte.ray
from support import script


@pytest.mark.parametrize("module", [comte, comte.ckks, comte.ray])
def test_everything_public_has_a_docstring(module):
    public = {name: getattr(module, name) for name in module.__all__}
    for name, value in list(public.items()):
        if inspect.isclass(value) and not issubclass(value, Exception):
            members = inspect.getmembers(value, lambda member: callable(member) or inspect.isdatadescriptor(member))
            public |= {f"{name}.{key}": member for key, member in members if not key.startswith("_")}
    assert [name for name, value in public.items() if not value.__doc__] == []


def test_torch_and_ray_are_optional():
    printed = script("""
        import sys, comte
        assert not {"torch", "ray", "pandas", "onnx"} & set(sys.modules)
        sys.modules["torch"] = sys.modules["ray"] = None
        for use in (lambda: comte.ray, lambda: comte.from_torch(None, [])):
            try:
                use()
            except ModuleNotFoundError as error:
                print(error)
    """)
    assert "comte[ray]" in printed and "comte[torch]" in printed


def test_the_notebook_view_plots_every_operation_and_marks_the_bootstraps(deep):
    view = ElementTree.fromstring(deep._repr_html_())
    dots = view.findall(".//{*}circle")
    assert [dot.get("class") for dot in dots] == [operation.kind for operation in deep.operations]
    marked = {dot.get("fill") for dot in dots if dot.get("class") == "bootstrap"}
    assert marked and not marked & {dot.get("fill") for dot in dots if dot.get("class") != "bootstrap"}
    by_height = sorted(zip(dots, deep.operations, strict=True), key=lambda pair: -float(pair[0].get("cy")))
    assert [operation.level for _, operation in by_height] == sorted(operation.level for operation in deep.operations)
    assert "parameters" in [cell.text for cell in view.iter("th")]
