import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

import dflow as d

AVERAGES = ["micro", "macro", "weighted", None]


@pytest.mark.heavy
@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_entities_are_those_of_seqeval(random, prefixes, average):
    from seqeval.metrics.sequence_labeling import precision_recall_fscore_support as peer

    tags = ["O"] * 3 + [f"{each}-{kind}" for each in prefixes for kind in ("PER", "creative-work")]
    for _ in range(30):
        actual = [random.choice(tags, random.integers(9)).tolist() for _ in range(12)]
        said = [
            [t if random.random() < 0.8 else str(random.choice(tags)) for t in row]
            for row in actual
        ]
        found = d.entity_scores(said, actual, average=average)
        expected = peer(actual, said, average=average, zero_division=0)[:3]
        np.testing.assert_allclose(found if average else np.transpose([*found.values()]), expected)


def test_an_entity_needs_its_type_and_both_ends():
    actual = [["B-PER", "I-PER", "O", "B-LOC"], ["I-LOC", "B-LOC"]]
    said = [["B-PER", "O", "B-ORG", "I-LOC"], ["I-LOC", "I-LOC"]]
    assert d.entity_scores(said, actual) == (1 / 4, 1 / 4, 1 / 4)
    assert d.entity_scores(said, actual, average=None)["LOC"] == (1 / 2, 1 / 3, 2 / 5)
    padded = np.array([said[0], [*said[1], "", ""]]), np.array([actual[0], [*actual[1], "", ""]])
    assert d.entity_scores(*padded, [4, 2]).f1 == 1 / 4
    assert (
        d.entity_scores([["O"]], [["O"]])
        == d.entity_scores([["O"]], [["O"]], average="macro")
        == (0, 0, 0)
    )


@pytest.mark.parametrize(
    ("tags", "message"), [([["NOUN"]], "got 'NOUN'"), ([[1]], "got 1"), (["O"], "a row of tags")]
)
def test_other_classes_are_refused(tags, message):
    with pytest.raises(d.ShapeError, match=message):
        d.entity_scores(tags, tags)


@pytest.mark.parametrize("average", AVERAGES)
def test_labels_are_those_of_scikit_learn(random, average):
    said, actual = random.choice(["O", "PER", "LOC", "ORG"], (2, 60))
    labels = ["PER", "absent", "LOC"]
    found = d.precision_recall_f1(said, actual, labels=labels, average=average)
    expected = precision_recall_fscore_support(
        actual, said, labels=labels, average=average, zero_division=0
    )
    np.testing.assert_allclose(found if average else np.transpose([*found.values()]), expected[:3])


def test_false_alarms_count_with_labels_but_not_with_ignore():
    said, actual = [["PER"] * 4], [["O", "PER", "O", "O"]]
    assert d.precision_recall_f1(said, actual, ignore="O").f1 == 1
    assert d.precision_recall_f1(said, actual, labels=["PER"]).precision == 0.25
    for labels in [], [1], ["PER", "PER"], "PER":
        with pytest.raises(d.OptionError, match="labels"):
            d.precision_recall_f1(said, actual, labels=labels)
