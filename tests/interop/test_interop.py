"""The real ND4J, DJL and TensorFlow Java through JPype. jvm/peers tests the Java side."""

import os

import pytest
from support import ROOT, run_python
from support.serving import FIXTURES, OFFLINE, peer_jars

import dflow as d
from dflow import interop

CHECKS = f"""
import json, jpype
from dflow import interop

model = d.load({str(FIXTURES / "stream-1.safetensors")!r})
case = json.loads(open({str(FIXTURES / "stream-1.json")!r}).read())
x, y = np.array(case["x"]), np.array(case["y"])
padded = np.where(np.arange(12)[:, None] < np.array([3, 12, 0, 7])[:, None, None], y, 0)
manager = jpype.JClass("ai.djl.ndarray.NDManager").newBaseManager()
libraries = {{
    "org.nd4j.linalg.api.ndarray.INDArray": interop.to_nd4j,
    "ai.djl.ndarray.NDArray": lambda array: interop.to_djl(array, manager),
    "org.tensorflow.types.TFloat32": interop.to_tensorflow,
}}
net = d.scope().compile(model)
for name, convert in libraries.items():
    result = interop.lift(d.predict)(model, {{"x": convert(x)}}, lengths=convert([3, 12, 0, 7]))
    assert isinstance(result, jpype.JClass(name))
    np.testing.assert_allclose(interop.to_numpy(result), padded, atol=1e-5, rtol=0)
    state = None
    for step in range(3):
        now, state = interop.lift(net.step)(convert(x[:, step]), state)
    np.testing.assert_allclose(interop.to_numpy(now), y[:, 2], atol=1e-5, rtol=0)
sums = interop.to_nd4j(x).sum(jpype.JInt[:]([1]))
np.testing.assert_allclose(interop.to_numpy(sums.transpose()), x.sum(1).T, atol=1e-5)
print("agreed")
"""

FIRST = {
    "dflow": "d.predict(d.init(d.gru(2)(d.sequence(1))), [[[1]]])",
    "peers": """
from dflow._jvm import start
jpype.startJVM(classpath=[*start.jars(), *jars])
jpype.JClass("org.nd4j.linalg.factory.Nd4j").eye(2).sumNumber()
jpype.JClass("org.tensorflow.TensorFlow").version()
""",
}


@pytest.fixture(scope="module")
def jars():
    return peer_jars()


@pytest.mark.heavy
@pytest.mark.parametrize("first", FIRST)
def test_the_real_libraries_in_either_order(jars, first):
    start = f"import jpype\njars = {jars!r}\n"
    if first == "dflow":
        start += "for jar in jars: jpype.addClassPath(jar)\n"
    assert "agreed" in run_python(start + FIRST[first] + CHECKS, env={**os.environ, **OFFLINE})


@pytest.mark.heavy
def test_the_examples_in_the_help(jars):
    code = f"""
        import jpype, sys
        sys.path.append({str(ROOT / "tests")!r})
        from support.documented import run_example
        for jar in {jars!r}: jpype.addClassPath(jar)
        for name in d.interop.__all__: run_example(d.interop, name)
    """
    run_python(code, env={**os.environ, **OFFLINE})


def test_none_of_them_is_required():
    with pytest.raises(d.SetupError, match="ND4J did not load"):
        interop.to_nd4j([1, 2])
    with pytest.raises(d.SetupError, match="TensorFlow did not load"):
        interop.to_tensorflow([1, 2])
    with pytest.raises(d.OptionError, match="an NDManager"):
        interop.to_djl([1, 2], None)
    with pytest.raises(d.OptionError, match="an array of ND4J"):
        interop.to_numpy([1, 2])
    model = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[2]], "dense.bias": [1]})
    assert interop.lift(d.predict)(model, [[3]]).tolist() == [[7]]


def test_lift_takes_a_function():
    with pytest.raises(d.OptionError, match="must be callable"):
        d.interop.lift("predict")
