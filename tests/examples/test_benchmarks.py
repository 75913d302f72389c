"""The benchmarks run, and their contenders agree on the answer. No time is judged."""

import ctypes
import dataclasses
import gc
import importlib
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.heavy

SS_DISABLE = 2


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr(importlib.import_module("timing"), "WARM_UP_SECONDS", 0)
    threads = importlib.import_module("torch").get_num_threads()
    yield importlib.import_module
    importlib.import_module("torch").set_num_threads(threads)
    # OpenVINO leaves the thread a signal stack that it has freed, so a later signal would kill.
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).sigaltstack((ctypes.c_long * 3)(0, SS_DISABLE, 0), None)


@pytest.mark.parametrize("part", ["inference", "training"])
def test_a_table_has_a_row_for_each_workload_and_cell(load, capsys, part):
    small = {"hidden": 8, "inputs": 5, "batch": 4, "steps": 6, "batches": 3}
    workloads = load("workloads").WORKLOADS
    names = ["step", "ragged"] if part == "inference" else ["lm", "ragged"]
    chosen = [workloads[name] for name in names]
    load(part).report(
        [dataclasses.replace(each, **small) if each.batch > 1 else each for each in chosen], 2
    )
    rows = [line.split(" | ")[:2] for line in capsys.readouterr().out.splitlines() if "±" in line]
    assert rows == [[f"| {name}", cell] for name in names for cell in ("lstm", "gru")]


def test_int8_errs_less_than_onnx_runtimes(load, capsys):
    load("int8").measure(load("workloads").WORKLOADS["forecast"], 2)
    ours, theirs = (float(cell.strip(" %")) for cell in capsys.readouterr().out.split("|")[-3:-1])
    assert 0 < ours < theirs


def test_both_frameworks_fit_the_same_model(load, reference_data):
    fitting = load("fitting")
    for job in fitting.vowels(), fitting.tagger(reference_data / "data" / "ud_ewt_dev.tsv"):
        short = dataclasses.replace(job, epochs=1)
        assert fitting.dflow_fit(short, 1) == pytest.approx(fitting.torch_fit(short, 1), rel=0.1)


def test_an_lstm_written_with_scan_agrees_with_the_peers(load, capsys):
    load("scan").report(2)
    assert capsys.readouterr().out.count("±") == 4


def test_losses_written_as_functions_agree_with_the_named_ones(load, capsys):
    load("losses").report(2)
    assert capsys.readouterr().out.count("±") == 6


def test_a_cell_written_with_operators_agrees_with_pytorch(load, capsys):
    load("arithmetic").report(2)
    assert capsys.readouterr().out.count("±") == 8


def test_attention_and_linear_recurrences_agree_with_pytorch(load, capsys, monkeypatch):
    monkeypatch.setattr(load("sequence_layers"), "STEPS", 21)
    load("sequence_layers").report(2)
    assert capsys.readouterr().out.count("±") == 12


def test_the_same_weights_tag_and_pronounce_alike_in_pytorch(load, reference_data, tmp_path):
    """The benchmark itself compares the answers."""
    lines = (reference_data / "data/ud_ewt_dev.tsv").read_text("utf-8").splitlines()[:3000]
    (file := tmp_path / "part.tsv").write_text("\n".join(lines), "utf-8")
    jobs = load("text_jobs")
    for own, theirs in jobs.tagging(file, file, 0, 4), jobs.pronouncing(0, 4, 600):
        assert own[2] == pytest.approx(theirs[2], abs=10)
