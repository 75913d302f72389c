"""The jobs reach their marks, and print their baselines."""

import re
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from support import ROOT, run_command

import dflow as d

EXAMPLES = ROOT / "examples"


def run(name, *arguments):
    return run_command([sys.executable, EXAMPLES / name, *arguments])


def figure(output, prefix):
    return float(re.search(rf"^{prefix} (\d+\.\d+)", output, re.M)[1])


def test_no_value_after_a_cutoff_changes_its_forecast(random):
    bikes = runpy.run_path(str(EXAMPLES / "bikes.py"))
    table, cutoff = bikes["read"]().loc["2012-06-01":].astype(float), pd.Timestamp("2012-07-01")

    def forecast(table):
        results = bikes["backtest"](table, [pd.Timestamp("2012-06-30"), cutoff], epochs=1)[1]
        return results.filter(like="cnt_0").to_numpy()

    expected = forecast(table)
    assert np.isfinite(expected).all()
    for rubbish in random.normal(0, 1e4, table.loc[cutoff:].shape), np.nan:
        changed = table.copy()
        changed.loc[cutoff:] = rubbish
        np.testing.assert_array_equal(forecast(changed), expected)
    table.loc[cutoff - pd.Timedelta(hours=1), "cnt"] += 1
    assert not np.array_equal(forecast(table), expected)


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_tagger_reads_both_formats_as_people_save_them(tmp_path, start, newline):
    read = runpy.run_path(str(EXAMPLES / "tagger.py"))["read"]
    rest = "\t_" * 6
    texts = {
        "a.tsv": "#\tSYM\nca\tAUX\nn't\tPART\n\n\n\"\tPUNCT",
        "a.conllu": f"# text = #can't\n1\t#\t#\tSYM{rest}\n2-3\tcan't\t_\t_{rest}\n"
        f"2\tca\tcan\tAUX{rest}\n3\tn't\tnot\tPART{rest}\n3.1\tgo\tgo\tVERB{rest}\n\n"
        f'# next\n1\t"\t"\tPUNCT{rest}\n\n',
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(start + text, "utf-8", newline=newline)
        words, tags = read(tmp_path / name)
        assert words == [["#", "ca", "n't"], ['"']] and tags == [["SYM", "AUX", "PART"], ["PUNCT"]]


@pytest.mark.heavy
def test_bikes():
    output = run("bikes.py")
    assert figure(output, "Model: MAE") < 0.9 * figure(output, "Last week: MAE")
    assert 77 <= figure(output, "The 80% band held") <= 83


@pytest.mark.heavy
def test_zero_shot(reference_data, flowstate_weights):
    output = run("zero_shot.py", reference_data / "data/ETTh1.csv")
    assert figure(output, "Bikes, 151 origins: MAE") <= 46
    assert figure(output, "ETTh1, 97 origins: MSE") <= 0.37


@pytest.mark.heavy
def test_etth1(reference_data):
    output = run("etth1.py", reference_data / "data/ETTh1.csv")
    assert output.startswith("2785 test windows of 7 columns")
    assert figure(output, "Yesterday repeated: MSE") == pytest.approx(0.512, abs=5e-4)
    assert figure(output, "Model: MSE") <= 0.375


@pytest.mark.heavy
def test_the_tagger_from_python_and_java(reference_data, tmp_path):
    files = [reference_data / f"data/ud_ewt_{part}.tsv" for part in ("dev", "test")]
    output = run("tagger.py", *files, "--save", tmp_path / "tagger")
    assert figure(output, "Commonest-tag baseline:") == pytest.approx(81.2, abs=0.05)
    assert figure(output, "Accuracy:") >= 90

    sentences, tags = runpy.run_path(str(EXAMPLES / "tagger.py"))["read"](files[1])
    classpath = run_command([sys.executable, "-m", "dflow", "classpath"]).strip()
    java = ["java", "-cp", classpath, EXAMPLES / "Tag.java", tmp_path / "tagger"]
    found = run_command(java, input="\n".join(map(" ".join, sentences)), encoding="utf-8").split()
    accuracy = 100 * np.mean(np.array(found) == np.concatenate(tags))
    assert accuracy == pytest.approx(figure(output, "Accuracy:"), abs=0.01)
    rounded = np.concatenate(d.classify(d.load(tmp_path / "tagger"), sentences, precision="int8"))
    assert 100 * np.mean(rounded == np.concatenate(tags)) == pytest.approx(accuracy, abs=0.3)


@pytest.mark.heavy
def test_shakespeare():
    output = run("shakespeare.py")
    assert figure(output, "Last tenth:") <= 1.60 < figure(output, "Character-pair baseline:")
    known = set((EXAMPLES / "data/tiny_shakespeare.txt").read_text().split())
    written = output.partition("Last tenth")[0].split()
    assert np.mean([word in known for word in written]) > 0.6


@pytest.mark.heavy
def test_entities_from_python_and_java(reference_data, tmp_path):
    files = [reference_data / f"data/wnut17_{part}.tsv" for part in ("train", "test")]
    output = run("crf_tagger.py", *files, "--epochs=4", "--save", tmp_path / "tagger")
    sentences, tags = runpy.run_path(str(EXAMPLES / "tagger.py"))["read"](files[1])
    assert (len(tags), sum(tag[0] == "B" for row in tags for tag in row)) == (1287, 1079)
    classpath = run_command([sys.executable, "-m", "dflow", "classpath"]).strip()
    java = ["java", "-cp", classpath, EXAMPLES / "Tag.java", tmp_path / "tagger"]
    found = run_command(java, input="\n".join(map(" ".join, sentences)), encoding="utf-8")
    f1 = 100 * d.entity_scores([line.split() for line in found.splitlines()], tags).f1
    assert 3 < f1 == pytest.approx(figure(output, "Entities: F1"), abs=0.01)


@pytest.mark.heavy
def test_pronouncing(tmp_path):
    output = run("pronounce.py", "--words=20000", "--epochs=2", f"--plot={tmp_path / 'a.png'}")
    assert figure(output, "Word error, beam of 5:") < figure(output, "Word error, greedy:") < 55
    assert (tmp_path / "a.png").stat().st_size > 1000
