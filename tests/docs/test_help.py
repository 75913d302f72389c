"""The help of the modules' names and of the importers, each with an example that runs.

test_interop.py and test_spark.py run those that need their libraries.
"""

import pytest
from support import ROOT
from support.documented import run_example

import dflow as d

PAGES = {d.ops: "operators", d.dnnl: "onednn", d.interop: "interop", d.spark: "spark"}
PAGES[d.pretrained] = "zero-shot"


def public(*modules):
    pairs = [(module, name) for module in modules for name in module.__all__]
    return [pytest.param(*pair, id=pair[1]) for pair in pairs]


@pytest.mark.parametrize("module", PAGES, ids=PAGES.get)
def test_a_module_shows_only_the_names_on_its_page(module):
    assert [name for name in dir(module) if not name.startswith("_")] == sorted(module.__all__)
    page = (ROOT / "docs" / f"{PAGES[module]}.md").read_text("utf-8")
    assert [name for name in module.__all__ if name not in page] == []


@pytest.mark.parametrize(("module", "name"), public(d.ops, d.dnnl))
@pytest.mark.filterwarnings("error")
def test_operators(module, name):
    run_example(module, name)


@pytest.mark.parametrize(
    "name",
    [
        *("read_params", "from_onnx", "to_onnx"),
        *(
            pytest.param(name, marks=[pytest.mark.heavy, pytest.mark.filterwarnings("ignore")])
            for name in ("from_torch", "to_state_dict", "from_keras", "unfreeze")
        ),
    ],
)
def test_import_and_export(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    run_example(d, name)
