"""What each plot puts on its axes."""

import sys
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from support import run_python

import dflow as d

matplotlib.use("agg")

LEVELS = [0.1, 0.5, 0.9]
FORECAST = np.array([[1, 2, 4], [2, 3, 6], [3, 5, 9]])


@pytest.fixture(autouse=True)
def _drawn_and_closed():
    """Some faults, such as bad mathematics in a label, show only in drawing."""
    yield
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.close("all")
    for figure in figures:
        figure.draw_without_rendering()


def lines(axes):
    return {line.get_label(): line for line in axes.lines}


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_a_history_of_several_outputs():
    history = [
        {"epoch": epoch, "loss": loss, "_$^$.loss": 2 * loss, "rate": 0.1}
        | {"validation_loss": held, "validation_a.accuracy": epoch / 10}
        for epoch, loss, held in [(1, 9, 8), (2, 5, 6), (3, 4, 7)]
    ]
    axes = d.plot_history(history)
    drawn = lines(axes)
    assert legend(axes) == ["loss", r" _\$^\$.loss", "validation_loss", "best: epoch 2"]
    assert drawn["validation_loss"].get_xydata().tolist() == [[1, 8], [2, 6], [3, 7]]
    assert drawn["validation_loss"].get_color() == drawn["loss"].get_color()
    assert axes.get_yscale() == "linear"
    assert d.plot_history(history, metric="accuracy").lines[0].get_ydata().tolist() == [
        0.1,
        0.2,
        0.3,
    ]
    assert d.plot_history([{"loss": 1}, {"loss": 1e-3}]).get_yscale() == "log"


def test_one_epoch_shows_as_a_dot():
    model = d.init(d.dense(1)(d.vector(1)))
    checkpoint = next(d.epochs(model, [[0], [1]], [1, 3], loss="mse"))
    for each in (checkpoint, checkpoint.model):
        (line,) = d.plot_history(each).lines
        assert line.get_marker() == "o"
        assert line.get_xydata().tolist() == [[1, checkpoint.history[0]["loss"]]]


def test_a_forecast_with_its_band():
    axes = d.plot_forecast(
        FORECAST[:, ::-1], levels=d.quantile(LEVELS[::-1]), past=[[7], [8]], actual=[2, np.nan, 4]
    )
    drawn = lines(axes)
    assert drawn["past"].get_xydata().tolist() == [[-1, 7], [0, 8]]
    assert drawn["forecast"].get_xydata().tolist() == [[1, 2], [2, 3], [3, 5]]
    assert drawn["actual"].get_markevery() == [True, False, True]
    (band,) = axes.collections
    corners = {(1, 1), (2, 2), (3, 3), (1, 4), (2, 6), (3, 9)}
    assert {*map(tuple, band.get_paths()[0].vertices.tolist())} == corners


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (None, ["forecast"]),
        ([0.9], ["forecast, 90%"]),
        ([0.025, 0.975], ["2.5% to 97.5%"]),
        ([0.05, 0.25, 0.5, 0.75, 0.95], ["forecast", "5% to 95%", "25% to 75%"]),
    ],
)
@pytest.mark.parametrize("horizon", [1, 4])
def test_any_levels(levels, expected, horizon):
    forecast = np.ones((horizon, len(levels or [0])))
    assert legend(d.plot_forecast(forecast, levels=levels)) == expected


def test_times_keep_their_zone():
    times = pd.date_range("2020-01-01 05:00", periods=5, freq="h")
    for each in (times, times.tz_localize("Asia/Tokyo"), list(times.to_pydatetime())):
        axes = d.plot_forecast(FORECAST, levels=LEVELS, past=[1, 2], times=each)
        assert axes.get_xticklabels()[0].get_text() == "05:00"


def test_times_of_the_horizon_alone_run_back_through_the_past():
    hours = pd.date_range("2020-01-01", periods=5, freq="2h")
    for times in (hours.to_numpy(), hours.tz_localize("UTC"), np.arange(5.0)):
        axes = d.plot_forecast([1, 2, 3], past=[1, 2], times=times[2:])
        assert list(lines(axes)["past"].get_xdata()) == list(times[:2])


def test_a_confusion_matrix_has_actual_classes_down_the_side():
    axes = d.plot_confusion(d.confusion_matrix(["\n", " ", " ", " ", "$^$"], [*"\n\n\n  "]))
    assert [each.get_text() for each in axes.get_yticklabels()] == [r"'\n'", "' '", r"\$^\$"]
    shares = [[1 / 3, 2 / 3, 0], [0, 0.5, 0.5], [0, 0, 0]]
    np.testing.assert_allclose(axes.images[0].get_array(), shares)
    counts = {text.get_position(): text.get_text() for text in axes.texts}
    assert counts == {(0, 0): "1", (1, 0): "2", (1, 1): "1", (2, 1): "1"}


@pytest.mark.parametrize(("classes", "named", "counted"), [(17, 17, 17), (65, 65, 0), (300, 75, 0)])
def test_the_names_of_many_classes_do_not_collide(classes, named, counted):
    names = [f"class {number}" for number in range(classes)]
    axes = d.plot_confusion(d.confusion_matrix(names, names))
    axes.figure.draw_without_rendering()
    assert len(axes.texts) == counted
    for labels in (axes.get_xticklabels(), axes.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert len(boxes) == named and not any(a.overlaps(b) for a, b in pairwise(boxes))


def test_states_are_coloured_about_zero():
    states = np.array([[0.5, -2], [1, np.nan], [0, 1]])
    (image,) = d.plot_states(states).images
    np.testing.assert_array_equal(image.get_array().filled(np.nan), states.T)
    assert image.get_clim() == (-2, 2)
    assert d.plot_states(np.zeros((1, 1))).images[0].get_clim() == (0, 1)


PLOTS = [
    lambda **options: d.plot_history([{"loss": 1}], **options),
    lambda **options: d.plot_forecast([1, 2], **options),
    lambda **options: d.plot_confusion(d.confusion_matrix([0], [1]), **options),
    lambda **options: d.plot_states([[1, 2]], **options),
]


@pytest.mark.parametrize("plot", PLOTS)
def test_given_axes_are_used(plot):
    left, right = both = Figure().subplots(1, 2)
    assert plot(axes=right) is right and right.has_data() and not left.has_data()
    with pytest.raises(d.OptionError, match="axes must be of type Axes"):
        plot(axes=both)
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize("plot", PLOTS)
def test_without_matplotlib(plot, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(d.SetupError, match=r"pip install matplotlib.*\[plots\]"):
        plot()


def test_importing_dflow_imports_no_display_library():
    code = "import sys; print({'matplotlib', 'IPython', 'tqdm'} & set(sys.modules))"
    assert run_python(code) == "set()\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.plot_history(d.init(d.vector(1))), "empty. Pass the model that fit returned"),
        (lambda: d.plot_history([0.3, 0.2]), "a dict of figures"),
        (lambda: d.plot_history([{"loss": "low"}]), "expects real numbers"),
        (lambda: d.plot_history([{"loss": 1}], metric="mae"), "no 'mae'. The choices are 'loss'"),
        (lambda: d.plot_forecast(FORECAST), "pass levels="),
        (lambda: d.plot_forecast([]), r"expects \[steps\], got \[0\]"),
        (lambda: d.plot_forecast(FORECAST[None], levels=LEVELS), r"expects \[horizon, 3\]"),
        (lambda: d.plot_forecast(FORECAST, levels=[10, 50, 90]), "each level"),
        (lambda: d.plot_forecast([1, 2], past=np.ones((4, 2))), r"past expects \[steps\]"),
        (lambda: d.plot_forecast([1, 2], actual=[1]), "forecast's 2 steps, got 1"),
        (lambda: d.plot_forecast([1, 2], past=[1], times=[1]), r"times expects \[3\]"),
        (lambda: d.plot_forecast([1], times=["2020-01-01"]), "a date or a number"),
        (lambda: d.plot_confusion(np.eye(2)), "Pass confusion_matrix"),
        (lambda: d.plot_states(np.ones((2, 3, 4))), r"expects \[time, width\], got \[2, 3, 4\]"),
        (lambda: d.plot_states([np.ones((2, 3)), np.ones((1, 3))]), "Pass one sequence"),
        (lambda: d.plot_states({"lstm": np.ones((2, 3))}), "Pass one sequence"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_figure(call, message):
    with pytest.raises(d.Error, match=message):
        call()
    assert pyplot.get_fignums() == []


def test_a_confusion_matrix_with_no_classes_is_refused():
    with pytest.raises(d.ShapeError, match="no classes"):
        d.plot_confusion(d.ConfusionMatrix(labels=(), counts=np.zeros((0, 0), int)))


def test_attention_is_the_mean_of_its_heads_with_names_as_they_are_typed():
    weights = np.array([[[1, 0, 0], [0.5, 0.5, 0]], [[0, 1, 0], [0.5, 0, 0.5]]])
    axes = d.plot_attention(weights, queries=["$a$", "b"], keys="xyz")
    axes.figure.canvas.draw()
    np.testing.assert_array_equal(axes.images[0].get_array(), weights.mean(0))
    assert [label.get_text() for label in axes.get_yticklabels()] == ["\\$a\\$", "b"]
    with pytest.raises(d.ShapeError, match="each of 3 steps, got 2"):
        d.plot_attention(weights, keys="xy")
    with pytest.raises(d.ShapeError, match="Pass one row"):
        d.plot_attention([weights])
