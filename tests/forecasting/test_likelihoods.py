"""Likelihoods and their quantiles, against PyTorch and SciPy."""

import numpy as np
import pytest
from scipy import stats
from support import assert_close

import dflow as d

LEVELS = [0.001, 0.1, 0.5, 0.8, 0.99]
KINDS = d.gaussian(), d.student_t(), d.negative_binomial()


def distribution(kind, parameters):
    first, second, *rest = np.moveaxis(np.float64(parameters), -1, 0)
    if kind.name == "negative_binomial":
        return stats.nbinom(np.exp(-second), 1 / (1 + np.exp(first + second)))
    if rest:
        return stats.t(2 + np.logaddexp(0, rest[0]), first, np.exp(second))
    return stats.norm(first, np.exp(second))


def quantiles(kind, parameters):
    """dflow's and SciPy's, for `[rows, targets, width]`."""
    flat = parameters.reshape(len(parameters), -1)
    found = d.predict(d.init(kind.quantiles(LEVELS)(d.vector(flat.shape[1]))), flat)
    expected = distribution(kind, parameters[..., None, :]).ppf(LEVELS)
    return found.reshape(expected.shape), expected


@pytest.mark.heavy
@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_the_loss_and_its_gradient_are_pytorchs(kind, torch, scope, random):
    values = np.float32(1.5 * random.normal(size=(3, 2, kind.width)))
    y = np.float32(random.poisson(random.uniform(0, 30, (5, 3, 2))))
    y[0, 0] = 0
    given = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    first, second, *rest = given.unbind(-1)
    family = torch.distributions
    if kind.name == "negative_binomial":
        theirs = family.NegativeBinomial((-second).exp(), logits=first + second)
    elif rest:
        theirs = family.StudentT(2 + torch.nn.functional.softplus(rest[0]), first, second.exp())
    else:
        theirs = family.Normal(first, second.exp())
    expected = -theirs.log_prob(torch.tensor(y).double()).mean()
    expected.backward()

    net = d.unflatten(3)(d.vector(1) * d.parameter(values.size, name="all"))
    model = d.Model(net, {name: values.ravel() for name in d.init(net).params})
    loss, gradients = scope.compile(model).grad(np.ones((5, 1)), y, loss=kind)
    assert_close(loss, expected.item())
    assert_close(*gradients.values(), given.grad.ravel(), 2e-5)


@pytest.mark.parametrize("count", [0, 1, 7, 1e3, 1e6])
@pytest.mark.parametrize("log_dispersion", [-12, -4, 0, 3])
def test_counts_of_any_size(count, log_dispersion):
    parameters = np.float32([[np.log(count + 0.5), log_dispersion]])
    kind = d.negative_binomial()
    found = d.evaluate(d.init(d.vector(2)), parameters, [count], loss=kind)["loss"]
    assert_close(found, -distribution(kind, parameters).logpmf(count)[0], 2e-5)


@pytest.mark.parametrize("kind", KINDS[:2], ids=repr)
def test_continuous_quantiles(kind, random):
    parameters = np.float32(random.normal(size=(40, 2, kind.width)) * [1, 1, 9][: kind.width])
    np.testing.assert_allclose(*quantiles(kind, parameters), rtol=2e-5, atol=2e-5)


def test_quantiles_of_counts_are_exact_while_small_and_close_when_large(random):
    small = random.uniform([-4, -6], [3, -0.5], (60, 2, 2))
    np.testing.assert_array_equal(*quantiles(KINDS[2], np.float32(small)))
    large = random.uniform([4, -9], [14, 2], (60, 2, 2))
    np.testing.assert_allclose(*quantiles(KINDS[2], np.float32(large)), rtol=1e-3, atol=1)


@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_a_fit_finds_the_distribution(kind, random):
    truth = distribution(kind, [2.5, -0.7, 1][: kind.width])
    y = truth.rvs(4000, random_state=random)
    options = {"optimizer": d.adam(d.cosine_decay(0.2, 320)), "epochs": 20, "batch_size": 250}
    model = d.fit(
        d.init(d.dense(kind.width)(d.vector(1))), np.zeros((4000, 1)), y, loss=kind, **options
    )
    found = distribution(kind, d.predict(model, [[0]])[0])
    points = truth.ppf(LEVELS)
    np.testing.assert_allclose(found.cdf(points), truth.cdf(points), atol=0.02)


def test_refusals():
    model = d.init(d.vector(4))
    with pytest.raises(d.ShapeError, match="3 parameters for each target, got width 4"):
        d.fit(d.init(d.dense(4)(d.vector(1))), [[1]], [1], loss=d.student_t())
    with pytest.raises(d.ShapeError, match="2 columns of output for each target"):
        d.evaluate(model, [[1] * 4], [[1] * 4], loss=d.gaussian())
    with pytest.raises(d.ShapeError, match=r"counts, cannot be negative, got -1"):
        d.evaluate(model, [[1] * 4], [[3, -1]], loss=d.negative_binomial())
    with pytest.raises(d.OptionError, match="level"):
        d.gaussian().quantiles([1])


@pytest.mark.parametrize("loss", [d.gaussian(), d.student_t(), d.negative_binomial()], ids=repr)
@pytest.mark.parametrize("metric", ["coverage", "accuracy", "perplexity", "mae"])
def test_a_named_metric_does_not_take_parameters_for_predictions(loss, metric):
    model = d.init(d.dense(loss.width)(d.vector(1)))
    with pytest.raises(d.OptionError, match=r"cannot judge the parameters.*\.quantiles\(levels"):
        d.evaluate(model, [[1], [2]], [0, 1], loss=loss, metrics=[metric])
