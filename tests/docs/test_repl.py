"""The prompt: progress, open scopes and help, here and in a real IPython and Jupyter kernel."""

import contextlib
import io
import os
import pydoc
import re
import subprocess
import sys
import time

import pytest
from support import PRELUDE, ROOT, python_command

import dflow as d
from dflow._training.progress import Progress

SETUP = """
model = d.init(pipe(d.sequence(3), d.lstm(8), d.abbreviate(), d.dense(2)))
x, y = np.random.default_rng(0).standard_normal((16, 5, 3)), [0, 1] * 8
def fit(epochs): return d.fit(model, x, y, loss="cross_entropy", epochs=epochs)
"""
PATIENCE = 300  # Seconds.
ESCAPES = r"\x1b\[[\d;]*[a-zA-Z]"
OPEN = "scope = d.scope(threads=1); net = scope.compile(model); shape = net(x).shape"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_bar_of_unknown_length_counts_batches():
    with contextlib.redirect_stderr(Terminal()) as shown:
        bar = Progress(0, 2, None)
        for _ in range(3):
            time.sleep(0.11)  # Longer than the bar waits between redrawings.
            bar.report(0)
        bar.finish_epoch({"loss": 0.25, "rate": 0.1})
        bar.close()
    *_, counting, last = shown.getvalue().split("\r")
    assert re.fullmatch(r"epoch 1/2 +0%.*, batch 3 *", counting)
    assert re.fullmatch(r"epoch 1/2 +50%.*, loss=0.25 *\n", last)


def test_a_script_with_an_open_scope_leaves_nothing_in_its_log(tmp_path):
    with (tmp_path / "log").open("w") as log:
        command = python_command(f"{SETUP}\nfit(3)\n{OPEN}")
        subprocess.run(command, stdout=log, stderr=log, timeout=PATIENCE, check=True)
    assert (tmp_path / "log").read_text() == ""


def test_rebinding_frees_a_scope_and_a_stream_keeps_one(start):
    model = d.init(d.gru(8)(d.sequence(3)))
    network = d.scope(threads=1).compile(model)
    held = d.memory()
    network = d.scope(threads=1).compile(model)
    assert d.memory() == held > start
    assert repr(network).startswith("Network in <open Scope: device='cpu', threads=1,")
    stream, streams = network.stream([[1, 2, 3]]), network.keyed_streams()
    del network
    assert repr(stream) == "<Stream at its start>" and next(stream).shape == (8,)
    assert repr(stream) == "<Stream at State({'gru.h': [1, 1, 8]})>"
    del stream
    assert streams.step(["a"], [[1, 2, 3]]).shape == (1, 8)
    del streams
    assert d.memory() == start


@pytest.mark.parametrize("name", ["Model", "ShapeError", "cut", "dense", "predict", "scope"])
def test_help_names_no_private_class(name):
    text = pydoc.plaintext.document(getattr(d, name))
    assert ">>>" in text and not re.search(r"dflow\._", text)


@pytest.fixture
def environment(tmp_path):
    """This checkout, with none of the user's settings."""
    folders = dict.fromkeys(["IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"], str(tmp_path))
    inherited = {key: value for key, value in os.environ.items() if key != "MPLBACKEND"}
    return {**inherited, **folders, "PYTHONPATH": str(ROOT), "TERM": "xterm", "PAGER": "cat"}


@pytest.mark.heavy
def test_ipython(environment, tmp_path):
    import pexpect

    (tmp_path / "start.py").write_text(PRELUDE + SETUP)
    arguments = ["-m", "IPython", "--simple-prompt", "--no-banner", "-i", "start.py"]
    with pexpect.spawn(
        sys.executable, arguments, env=environment, cwd=tmp_path, encoding="utf-8", timeout=PATIENCE
    ) as shell:

        def answer():
            shell.expect(r"In \[\d+\]: ")
            return re.sub(ESCAPES, "", shell.before)

        def enter(line):
            shell.sendline(line)
            return answer()

        answer()
        assert re.search(r"lstm +lstm\(8\) +x +\[batch, time, 8\] +416", enter("model"))
        assert re.search(r"epoch 3/3 100%\|█+\|.*loss=", enter("trained = fit(3)"))
        held = enter(f"{OPEN}; print(d.memory())").split()[-1]
        assert enter(f"{OPEN}; print(d.memory())").split()[-1] == held != "0"
        assert "microseconds" in enter("net.explain(x)")
        assert "[batch, time, width]" in enter("d.lstm?")

        shell.sendline("stopped = fit(10**6)")
        shell.expect("loss=")
        shell.sendintr()
        assert "Training was interrupted after" in answer()
        shell.sendline("any(print('round', n, net(x).shape) for n in range(10**9))")
        shell.expect("round 3")
        shell.sendintr()
        assert "KeyboardInterrupt" in answer()
        assert "(16, 2) True <open Scope" in enter(
            "print(net(x).shape, bool(stopped.history), scope)"
        )

        shell.sendline("exit")
        shell.expect(pexpect.EOF)
        assert re.sub(ESCAPES, "", shell.before).split() == ["exit"]
    assert shell.exitstatus == 0


class Notebook:
    """A real kernel, which runs cells as a notebook does."""

    def __init__(self, client):
        self.client = client

    def run(self, source):
        import nbformat

        cells = self.client.nb.cells
        cells.append(nbformat.v4.new_code_cell(source))
        return self.client.execute_cell(cells[-1], len(cells) - 1).outputs

    def text(self, source, stream="stdout"):
        return "".join(each.text for each in self.run(source) if each.get("name") == stream)


@pytest.fixture
def notebook(environment, tmp_path):
    import nbclient
    import nbformat

    client = nbclient.NotebookClient(nbformat.v4.new_notebook(), timeout=PATIENCE)
    log = tmp_path / "server.log"
    with (
        log.open("w") as stream,
        client.setup_kernel(env=environment, cwd=tmp_path, stdout=stream, stderr=stream),
    ):
        yield Notebook(client)
    assert not re.search("epoch|Traceback|Exception|leaked|fatal", log.read_text())


@pytest.mark.heavy
@pytest.mark.parametrize("widgets", ["import ipywidgets", "sys.modules['ipywidgets'] = None"])
def test_a_notebook_shows_a_bar_and_no_warning(notebook, widgets):
    assert notebook.run(f"import sys\n{widgets}\n{PRELUDE}{SETUP}") == []
    outputs = notebook.run("trained = fit(3)")
    assert {each.name for each in outputs} == {"stdout"}
    assert re.search(r"epoch 3/3 100%\|█+\|.*loss=", "".join(each.text for each in outputs))
    logged = """
from contextlib import redirect_stderr, redirect_stdout
with open("log", "w") as log, redirect_stdout(log), redirect_stderr(log):
    fit(3)
print(repr(open("log").read()))
"""
    assert notebook.text(logged) == "''\n"


@pytest.mark.heavy
def test_a_notebook_shows_pictures_and_completes_names(notebook):
    notebook.run(PRELUDE + SETUP + "trained = fit(3)\n" + OPEN)
    for value in (
        "model.blueprint",
        "trained",
        "next(d.epochs(model, x, y, loss='cross_entropy'))",
    ):
        (shown,) = (each.data for each in notebook.run(value) if "data" in each)
        assert "<svg" in shown["text/html"] and "434 parameters" in shown["text/plain"]
    for plot in ("history(trained)", "states(d.predict(d.tap(trained, 'lstm'), x)['lstm'][0])"):
        (shown,) = notebook.run(f"d.plot_{plot};")
        assert "image/png" in shown.data

    def complete(text):
        reply = notebook.client.wait_for_reply(notebook.client.kc.complete(text))
        return {each.rpartition(".")[2] for each in reply["content"]["matches"]}

    assert complete("d.") == set(d.__all__)
    assert complete("scope.") == {"close", "compile", "train"}
    assert complete("trained.") == {
        *("blueprint", "history", "labels", "layers", "params"),
        *("frozen", "input_columns", "target_columns"),
    }


@pytest.mark.heavy
def test_a_kernel_is_interrupted_and_restarted(notebook):
    import psutil
    from jupyter_core.utils import run_sync

    manager, kernel = notebook.client.km, notebook.client.kc
    notebook.run(PRELUDE + SETUP + OPEN)
    held = notebook.text("print(d.memory())")
    kernel.execute("stopped = fit(10**6)")
    while "loss=" not in run_sync(kernel.get_iopub_msg)(timeout=PATIENCE)["content"].get(
        "text", ""
    ):
        pass
    run_sync(manager.interrupt_kernel)()
    assert notebook.text("print(bool(stopped.history), d.memory())") == f"True {held}"

    old = int(notebook.text("import os; print(os.getpid())"))
    run_sync(manager.restart_kernel)()
    run_sync(kernel.wait_for_ready)(timeout=PATIENCE)
    assert not psutil.pid_exists(old)
    assert notebook.text(f"{PRELUDE}{SETUP}{OPEN}; print(d.memory())") == held
