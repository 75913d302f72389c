"""dflow.dnnl's values, memory, ownership and refusals."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import normal, run_python

import dflow as d
from dflow import dnnl
from dflow.dnnl import memory_descriptor as tensor

TENSORS = {
    "src_layer": tensor((4, 3, 6), "tnc"),
    "weights_layer": tensor((1, 1, 6, 4, 5), "any"),
    "weights_iter": tensor((1, 1, 5, 4, 5), "any"),
    "bias": tensor((1, 1, 4, 5), "ldgo"),
    "dst_layer": tensor((4, 3, 5), "tnc"),
}
GRADIENTS = {f"diff_{name}": each for name, each in TENSORS.items()}
STATE = tensor((1, 1, 3, 5), "ldnc")


def lstm(**changes):
    return dnnl.rnn_forward("lstm", **TENSORS | changes)


def backward(**changes):
    return dnnl.rnn_backward(lstm(propagation="forward_training"), **GRADIENTS | changes)


def prepare(engine, operation, **attributes):
    described = engine.primitive_descriptor(operation, **attributes)
    memories = {name: engine.memory(layout) for name, layout in described.layouts.items()}
    return described.primitive(), memories


@pytest.mark.parametrize("kind", [dnnl.MemoryDescriptor, dnnl.RnnDescriptor])
def test_a_class_called_with_the_wrong_arguments(kind):
    with pytest.raises(d.OptionError, match=f"^{kind.__name__}: missing"):
        kind()


def test_descriptors_are_values():
    reordered = dnnl.rnn_forward("lstm", src_iter=None, **dict(reversed(TENSORS.items())))
    assert len({lstm(), reordered, lstm(direction="right2left"), backward()}) == 3
    assert pickle.loads(pickle.dumps(backward())) == backward()
    with pytest.raises(AttributeError):
        STATE.dims = (1,)
    with pytest.raises(TypeError):
        lstm().tensors["bias"] = STATE


def test_descriptors_start_no_jvm():
    code = """
        import sys
        from dflow import dnnl
        x = dnnl.memory_descriptor((4, 3, 6), "tnc")
        repr(dnnl.rnn_backward(dnnl.rnn_forward("gru", src_layer=x), diff_src_layer=x))
        print("jpype" in sys.modules)
    """
    assert run_python(code) == "False\n"


def test_a_primitive_descriptor_answers(engine):
    inference = engine.primitive_descriptor(lstm())
    assert inference.layouts.keys() == TENSORS.keys()
    assert inference.layouts["src_layer"] == TENSORS["src_layer"]
    assert "any" not in [each.format for each in inference.layouts.values()]
    assert inference.workspace_size == 0
    training = engine.primitive_descriptor(lstm(propagation="forward_training"), scratchpad="user")
    assert training.layouts.keys() - TENSORS.keys() == {"workspace", "scratchpad"}
    assert training.implementation.startswith("ref")
    assert training.workspace_size == len(bytes(engine.memory(training.layouts["workspace"])))
    assert training.workspace_size >= 4 * 3 * 4 * 5 * 4  # It holds every gate of every step.
    assert engine.primitive_descriptor(backward()).workspace_size == training.workspace_size


def test_chosen_layouts_can_be_asked_for(engine):
    chosen = engine.primitive_descriptor(lstm())
    again = engine.primitive_descriptor(lstm(**chosen.layouts))
    assert (again.implementation, again.layouts) == (chosen.implementation, chosen.layouts)


def test_implementations_are_sought_lazily():
    with d.scope() as scope:
        engine = dnnl.engine(scope)
        names = [each.implementation for each in engine.implementations(lstm())]
        assert names[0] == engine.primitive_descriptor(lstm()).implementation
        unread = engine.implementations(lstm())
    with pytest.raises(d.ClosedError):
        next(unread)


def test_a_reorder_moves_the_bytes(engine, random):
    values = normal(random, 4, 3, 6)
    source = engine.memory(tensor((4, 3, 6), "tnc"), values)
    padded = np.zeros((4, 3, 8), np.float32)
    padded[..., :6] = values
    for layout, stored in [
        (tensor((4, 3, 6), "ntc"), values.swapaxes(0, 1)),
        (tensor((4, 3, 6), strides=(24, 8, 1)), padded),
    ]:
        result = engine.memory(layout)
        engine.reorder(source.descriptor, layout).execute(src=source, dst=result)
        assert bytes(result) == stored.tobytes()
        np.testing.assert_array_equal(result.read(), values)


def test_a_blocked_layout(engine, random):
    values = normal(random, 1, 1, 3, 2, 20)
    stored = np.pad(values[0, 0], [(0, 0), (0, 0), (0, 12)]).reshape(3, 2, 2, 16)
    memory = engine.memory(tensor(values.shape, "ldgOi16o"), values)
    assert bytes(memory) == stored.transpose(1, 2, 0, 3).tobytes()


def test_bfloat16_rounds_to_nearest_even(engine, random):
    values = normal(random, 1, 2, 6, 4, 5)
    values.flat[:2] = 1 + 2**-8, 1 + 3 * 2**-8
    bits = values.view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    wide, narrow = tensor(values.shape, "ldigo"), tensor(values.shape, "ldgoi", dtype="bfloat16")
    memory = engine.memory(narrow)
    engine.reorder(wide, narrow).execute(src=engine.memory(wide, values), dst=memory)
    assert bytes(memory) == np.uint16(rounded).transpose(0, 1, 3, 4, 2).tobytes()
    assert bytes(engine.memory(narrow, values)) == bytes(memory)
    np.testing.assert_array_equal(memory.read(), (rounded << 16).view(np.float32))


def test_another_spelling_of_a_layout_is_accepted(engine):
    source = engine.memory(tensor((2, 1, 2), strides=(2, 2, 1)), [[[1, 2]], [[3, 4]]])
    result = engine.memory(tensor((2, 1, 2), "abc"))
    plain = tensor((2, 1, 2), "tnc")
    engine.reorder(plain, plain).execute(src=source, dst=result)
    assert result.read().ravel().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tensor((0, 3, 6), "tnc"), "from 1 to"),
        (lambda: tensor((4, 3, 6)), "got neither"),
        (lambda: tensor((4,), "a", strides=(1,)), "got both"),
        (lambda: tensor((4,), "a", dtype="float64"), "one of 'float32'"),
        (lambda: lstm(direction="both"), "one of 'left2right'"),
        (lambda: lstm(weight_layer=STATE), "Did you mean 'weights_layer'"),
        (lambda: lstm(bias=np.zeros(3)), "bias must be of type MemoryDescriptor"),
        (lambda: dnnl.rnn_backward(backward()), "a descriptor from rnn_forward"),
        (lambda: dnnl.engine("cpu"), "Open one with d.scope"),
    ],
)
def test_wrong_options(make, message):
    with pytest.raises(d.OptionError, match=message):
        make()


@pytest.mark.parametrize(
    ("descriptor", "message"),
    [
        (tensor((4, 3), "any"), "definite layout"),
        (tensor((4, 3), "tnc"), r"one of \[tn, nt, ab, ba, any\], got 'tnc'"),
        (tensor((), "a"), "1 to 12 numbers"),
        (tensor((4, 3), strides=(2, 1)), "overlap"),
        (tensor((4, 3), strides=(1,)), "a stride for each"),
        (tensor((10**9,) * 5, "abcde"), "the limit is"),
        (tensor((4, 3), strides=(10**9, 1)), "the limit is"),
    ],
)
def test_wrong_memory(engine, descriptor, message):
    with pytest.raises(d.ShapeError, match=message):
        engine.memory(descriptor)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lstm(bias=None), r"lstm is missing \[bias\]"),
        (lstm(src_iter=STATE), r"missing \[src_iter_c\]"),
        (lstm(attention=STATE), r"no use for \[attention\]"),
        (lstm(src_layer=STATE), "src_layer must have 3 dims"),
        (lstm(dst_layer=tensor((3, 4, 5), "ntc")), r"dst_layer .* \[4, 3, 5\] .* got \[3, 4, 5\]"),
        (lstm(direction="bidirectional_sum"), r"weights_layer .* \[1, 2, 6, 4, 5\]"),
        (lstm(weights_layer=tensor((2, 1, 6, 4, 5), "any")), "inputs as wide as its state"),
        (lstm(weights_layer=tensor((1, 1, 6, 4, 5), "any", dtype="bfloat16")), "must be bfloat16"),
        (lstm(activation="relu"), "Only vanilla_rnn"),
        (lstm(alpha=0.1), "slope of relu"),
        (dnnl.rnn_forward("augru", **TENSORS), r"missing \[attention\]"),
        (
            dnnl.rnn_forward("augru", direction="right2left", attention=STATE, **TENSORS),
            "one layer, left2right",
        ),
        (
            lstm(weights_layer=tensor((1, 1, 6, 4, 5), "ldgoi")),
            r"refused lstm forward_inference .*weights_layer=float32 \[1, 1, 6, 4, 5\] ldgoi",
        ),
        (
            dnnl.rnn_forward(
                "gru",
                **TENSORS
                | {
                    "weights_layer": tensor((1, 1, 6, 3, 5), "ldgOi32o"),
                    "weights_iter": tensor((1, 1, 5, 3, 5), "ldgOi32o"),
                    "bias": tensor((1, 1, 3, 5), "ldgo"),
                },
            ),
            "cannot take weights_layer in a blocked format",
        ),
        (dnnl.rnn_backward(lstm(), **GRADIENTS), "must be a forward_training pass"),
        (backward(diff_bias=None), r"missing \[diff_bias\]"),
        (backward(diff_src_iter=STATE), r"no use for \[diff_src_iter\]"),
        (backward(diff_dst_layer=tensor((5, 3, 5), "tnc")), r"dims \[4, 3, 5\] of the hint's"),
        (backward(src_layer=tensor((4, 3, 6), "ntc")), "tnc in the hint"),
        (backward(weights_iter=tensor((1, 1, 5, 4, 5), "ldigo")), "oneDNN refused lstm backward"),
    ],
)
def test_wrong_operations(engine, operation, message):
    with pytest.raises(d.Error, match=message):
        engine.primitive_descriptor(operation)


def test_wrong_arguments(engine):
    primitive, memories = prepare(engine, lstm(), scratchpad="user")
    for name in memories:
        with pytest.raises(d.ShapeError, match=rf"missing \[{name}\]"):
            primitive.execute(**{key: memories[key] for key in memories if key != name})
    with d.scope() as other:
        for name, memory, message in [
            ("src_iter", engine.memory(STATE), r"no use for \[src_iter\]"),
            ("src_layer", np.zeros((4, 3, 6)), "of type Memory"),
            ("dst_layer", engine.memory(tensor((2, 3, 5), "tnc")), r"got float32 \[2, 3, 5\]"),
            ("dst_layer", engine.memory(tensor((4, 3, 5), "ntc")), "tnc, got .* ntc"),
            ("bias", engine.memory(tensor((1, 1, 4, 5), "ldgo", dtype="bfloat16")), "got bfloat"),
            ("scratchpad", engine.memory(tensor((2,), "a", dtype="uint8")), r"got uint8 \[2\]"),
            ("bias", dnnl.engine(other).memory(TENSORS["bias"]), "another scope"),
        ]:
            with pytest.raises(d.Error, match=message):
                primitive.execute(**memories | {name: memory})
    with pytest.raises(d.ClosedError):
        primitive.execute(**memories | {"bias": memory})
    primitive.execute(**memories)


def test_wrong_copies(engine):
    memory = engine.memory(STATE)
    with pytest.raises(d.ShapeError, match=r"shape \[1, 1, 3, 5\], got \[15\]"):
        memory.write(np.zeros(15))
    with pytest.raises(d.ShapeError, match="keeps the dims"):
        engine.reorder(STATE, TENSORS["bias"])
    with pytest.raises(d.Error, match="dst is written, so it cannot also be src"):
        engine.reorder(STATE, STATE).execute(src=memory, dst=memory)
    with pytest.raises(d.OptionError, match="cannot be copied or pickled"):
        pickle.dumps(memory)


def test_the_workspace_must_come_from_the_hint(engine):
    primitive, memories = prepare(engine, backward())
    with pytest.raises(d.Error, match="holds no forward pass"):
        primitive.execute(**memories)
    other, filled = prepare(engine, lstm(propagation="forward_training", direction="right2left"))
    other.execute(**filled)
    with pytest.raises(d.Error, match="filled by lstm forward_training right2left"):
        primitive.execute(**memories | {"workspace": filled["workspace"]})


@pytest.mark.usefixtures("start")
def test_the_scope_owns_everything():
    with d.scope() as scope:
        engine, before = dnnl.engine(scope), d.memory()
        memory = engine.memory(tensor((1000,), "a"))
        assert d.memory() == before + 4000
        del memory
        assert d.memory() == before
        described = engine.primitive_descriptor(lstm())
        primitive, memories = prepare(engine, lstm())
        memories["bias"].close()
        with pytest.raises(d.ClosedError, match=r"memory \(float32 \[1, 1, 4, 5\] ldgo\)"):
            primitive.execute(**memories)
    assert d.memory() == before
    memory = memories["src_layer"]
    for use in [
        lambda: primitive.execute(**memories),
        lambda: memory.write(np.zeros((4, 3, 6))),
        lambda: bytes(memory),
        lambda: engine.memory(STATE),
        lambda: engine.reorder(STATE, STATE),
        lambda: dnnl.engine(scope),
        memory.read,
        described.primitive,
    ]:
        with pytest.raises(d.ClosedError):
            use()


def test_threads_share_a_primitive(engine, random):
    primitive, shared = prepare(engine, lstm())
    for memory in shared.values():
        memory.write(normal(random, *memory.descriptor.dims))

    def answer(x):
        y = engine.memory(TENSORS["dst_layer"])
        source = engine.memory(TENSORS["src_layer"], x)
        primitive.execute(**shared | {"src_layer": source, "dst_layer": y})
        return y.read()

    inputs = normal(random, 64, 4, 3, 6)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(answer, inputs)), list(map(answer, inputs)))


def test_memory_is_an_array_and_is_not_made_directly(scope):
    memory = dnnl.engine(scope).memory(dnnl.memory_descriptor((1, 2), "ba"), [[3, 4]])
    assert np.asarray(memory).tolist() == [[3, 4]]
    with pytest.raises(d.OptionError, match=r"dnnl.engine\(scope\)"):
        dnnl.Engine(scope)


def test_values_that_do_not_fit_leave_no_memory_behind(engine):
    before = d.memory()
    with pytest.raises(d.ShapeError, match=r"expects values of shape \[2, 3\]") as raised:
        engine.memory(dnnl.memory_descriptor((2, 3), "ab"), np.ones((3, 2)))
    assert raised.traceback and d.memory() <= before  # The traceback still refers to the memory.


def test_objects_print_what_they_describe(engine, scope):
    x = dnnl.memory_descriptor((2, 1, 1), "tnc")
    w = dnnl.memory_descriptor((1, 1, 1, 1, 1), "any")
    b = dnnl.memory_descriptor((1, 1, 1, 1), "ldgo")
    tensors = {"src_layer": x, "weights_layer": w, "weights_iter": w, "bias": b, "dst_layer": x}
    operation = dnnl.rnn_forward("vanilla_rnn", **tensors)
    described = engine.primitive_descriptor(operation)
    assert "vanilla_rnn forward_inference left2right: src_layer=[2, 1, 1]" in repr(operation)
    assert described.implementation in repr(described)
    assert repr(x) in repr(engine.memory(x)) and repr(scope) in repr(engine)
