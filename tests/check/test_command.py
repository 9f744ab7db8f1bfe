"""The whole way through pytest and a real kernel. A kernel is slow to start, so each test asks much of one."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest

from difftool.check import command

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(ROOT / "widgets")]))


@pytest.fixture
def check(capsys):
    def run(*arguments):
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        code = command.run(parser.parse_args([str(argument) for argument in arguments]))
        return code, "".join(capsys.readouterr())

    return run


def write(name, *cells, **metadata):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    path.write_text(json.dumps(nbformat.v4.new_notebook(cells=cells, metadata=metadata), indent=1))
    return path


def stored(source, printed, **fields):
    return nbformat.v4.new_code_cell(source, outputs=[nbformat.v4.new_output("stream", text=printed)], **fields)


def failures(report="report.xml"):
    cases = ElementTree.parse(report).iter("testcase")
    return {int(case.get("name").split()[-1]): case.findtext("failure") for case in cases if case.findtext("failure")}


def test_update_then_pass_then_catch_each_change(check, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    path = write(
        "week 1 [é]/leçon.ipynb",
        "%matplotlib inline\nimport random, time, ipywidgets, matplotlib.pyplot as plt\n"
        "from IPython.display import clear_output\nfrom tqdm import tqdm\nk = float(open('k').read())",
        "for _ in tqdm(range(2)): time.sleep(random.random() / 50)\n"
        "print('gradient of w:', k + random.random() * 1e-9, object())",
        "%time plt.plot([1, 2, 3] if k == 3 else [3, 2, 1]);",
        "handle = display(random.random(), display_id=True)",
        "print(random.random()); clear_output(wait=True); handle.update(k); print('done')",
        "@ipywidgets.interact(a=(0, 2))\ndef show(a=1): print('inner', a * k)",
        "# NBVAL_IGNORE_OUTPUT\nrandom.random()",
        "# DIFFTOOL_TOLERANCE rtol=0.1\nk",
        "# NBVAL_RAISES_EXCEPTION\nraise ValueError(f'bad {k}')",
        "# NBVAL_SKIP\n1 / 0",
        "",
        kernelspec={"name": "conda-env-gone-py", "display_name": "gone"},
    )
    write(path.parent / ".ipynb_checkpoints" / "leçon-checkpoint.ipynb", "1 / 0")
    (path.parent / "k").write_text("3")
    code, said = check(".", "--update")
    assert (code, said.splitlines()[0]) == (0, f"updated {path} (11 cells)")
    nbformat.validate(nbformat.read(path, 4))
    once = path.read_bytes()
    assert check(".", "--update")[0] == 0
    assert path.read_bytes() == once

    (path.parent / "k").write_text("3.1")
    code, said = check(path, "--junit-xml", "report.xml", "--strict")
    found = failures()
    assert (code, sorted(found)) == (1, [2, 3, 4, 6, 9])
    assert f"{path}, cell 2" in said
    assert "gradient of w: was 3.0" in found[2]
    assert "the order is reversed" in found[3]
    assert "was 3.0, now 3.1" in found[4]
    assert "inside the widget, inner: was 3.0, now 3.1" in found[6]
    assert "bad: was 3.0, now 3.1" in found[9]
    assert path.read_bytes() == once


def test_a_broken_control_fails_the_cell_that_made_it(check):
    path = write(
        "controls.ipynb",
        "from ipywidgets import *\n"
        "def broken_at(control, bad):\n    control.observe(lambda change: 1 / (change.new != bad), 'value')",
        "go = Button(description='Go')",
        "go.on_click(lambda _: missing)",
        "broken_at(IntSlider(3, min=-4, max=10, description='n'), 0)",
        "broken_at(FloatLogSlider(1, min=-2, max=2), 100)",
        "broken_at(Checkbox(False), True)",
        "broken_at(Dropdown(options=['relu', 'tanh', 'gelu', 'silu']), 'gelu')",
        "broken_at(IntRangeSlider(value=(2, 3), min=0, max=5), (0, 5))",
        "out = Output(); hidden = Button(); hidden.on_click(out.capture(clear_output=True)(lambda _: 1 / 0))",
        "late = Button(disabled=True); late.on_click(lambda _: 1 / 0)\n"
        "Checkbox().observe(lambda _: setattr(late, 'disabled', False))",
        "# DIFFTOOL_SKIP_CONTROLS\nbroken_at(Checkbox(False), True)",
        nbformat.v4.new_code_cell("broken_at(Checkbox(), True)", metadata={"tags": ["difftool-skip-controls"]}),
        "Button(disabled=True).on_click(lambda _: 1 / 0); Dropdown(options=[]); broken_at(IntSlider(1), -1)",
        "def more(_=None): Button().on_click(more)\nmore()",
    )
    assert check(path, "--junit-xml", "report.xml")[0] == 1
    found = failures()
    assert sorted(found) == [2, 4, 5, 6, 7, 8, 9, 10]
    assert "clicking Button 'Go' raised NameError" in found[2]
    assert "setting IntSlider 'n' to 0 raised ZeroDivisionError" in found[4]
    assert "to 'gelu'" in found[7]
    assert "to (0, 5)" in found[8]
    code, said = check(path, "--no-controls")
    assert code == 0, said


def test_errors_timeouts_and_a_dead_kernel_are_all_reported_and_nothing_is_stored(check):
    path = write(
        "bad.ipynb", "1 / 0", "import time; time.sleep(1000)", "input()", "print(1)", "import os; os._exit(3)", "2"
    )
    before = path.read_bytes()
    code, said = check(path, "--timeout", 3, "--update", "--junit-xml", "report.xml")
    found = failures()
    assert (code, sorted(found)) == (1, [1, 2, 3, 5])
    assert "raised ZeroDivisionError: division by zero" in found[1]
    assert "time limit of 3 s" in found[2]
    assert "the kernel died with exit code 3" in found[5]
    assert "cell 6: not run: the kernel was lost in cell 5" in said
    assert path.read_bytes() == before


def test_names_that_a_failed_cell_left_undefined_point_back_to_it(check):
    code, report = check(write("a.ipynb", "x = 1 / 0", "x + 1"))
    assert code == 1
    assert "name 'x' is not defined (perhaps because cell 1 failed)" in report
    assert "----> 1 x = 1 / 0" in report and "----> 1 x + 1" not in report


def test_an_unreadable_notebook_does_not_hide_the_others(check):
    Path("a.ipynb").write_text("{")
    # Colab keeps outputs but not counts.
    write("b.ipynb", stored("print(3.1)", "3.0\n"), stored("print(1.001)", "1.0\n"), "print('cleared')")
    code, said = check(".", "--rtol", 0.01)
    assert code == 2
    assert "a.ipynb cannot be checked: its JSON is broken" in said
    assert "was 3.0, now 3.1" in said
    assert "cell 3: not compared: no output is stored" in said
    assert "2 cells passed, 1 failed, 1 notebook unreadable" in said


def test_an_update_redraws_a_picture_whose_code_was_edited(check):
    path = Path(shutil.copy(ROOT / "tests/formats/checked_notebook_v1.ipynb", "."))
    assert check(path, "--strict")[0] == 0
    path.write_text(path.read_text().replace("blue", "red"))
    before = nbformat.read(path, 4).cells[0].outputs[0]
    assert check(path, "--update")[0] == 0
    after = nbformat.read(path, 4).cells[0].outputs[0]
    assert after.data["image/png"] != before.data["image/png"]
    assert after.metadata.difftool.figure == before.metadata.difftool.figure


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.ipynb"], "does not exist"),
        (["empty"], "no notebooks in empty"),
        (["notes.txt"], "not a notebook"),
        (["a.ipynb", "--kernel", "absent"], "no kernel is named 'absent'"),
        (["a.ipynb", "--sanitize-with", "absent.cfg"], "absent.cfg cannot be used"),
        (["a.ipynb", "--junit-xml", "empty"], "cannot be written"),
        (["a.ipynb", "--junit-xml", "marker.ipynb"], "would overwrite"),
        (["marker.ipynb"], "cell 1 has a marker that should read like"),
    ],
)
def test_a_wrong_call_exits_with_2(check, arguments, cause):
    write("a.ipynb", "1")
    write("marker.ipynb", "# DIFFTOOL_TOLERANCE loose")
    Path("empty").mkdir()
    Path("notes.txt").touch()
    code, said = check(*arguments)
    assert code == 2
    assert cause in said


@pytest.mark.parametrize("option", ["--rtol=-1", "--atol=nan", "--timeout=0"])
def test_a_senseless_number_is_refused(check, option):
    with pytest.raises(SystemExit, match="2"):
        check("a.ipynb", option)


def run_pytest(*arguments):
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    call = [sys.executable, "-m", "pytest", "-p", "difftool_pytest", *arguments]
    return subprocess.run(call, env=environment, capture_output=True, text=True)


def test_the_pytest_option_runs_earlier_cells_for_a_selected_one():
    write("a.ipynb", "x = 3.1", stored("print(x)", "3.0\n"), "print(x)")
    done = run_pytest("--difftool", "-k", "not 1")
    assert done.returncode == 1
    assert "was 3.0, now 3.1" in done.stdout
    assert "a.ipynb, cell 3: not compared" in done.stdout
    assert "1 failed, 1 passed, 1 deselected" in done.stdout


def test_without_the_option_the_plugin_loads_nothing():
    write("a.ipynb", "1 / 0")
    Path("test_a.py").write_text(
        "import sys\ndef test(): assert not {'difftool', 'numpy', 'nbval', 'nbformat'} & set(sys.modules)"
    )
    assert "1 passed" in run_pytest().stdout


def test_real_widgets_are_compared_by_their_graph_alone_and_in_a_box(check):
    path = write(
        "graph.ipynb",
        "import difftool as dt, ipywidgets\nx = dt.tensor(float(open('x').read()))\n"
        "w = dt.tensor(2.0, requires_grad=True)\ny = w * x\ny.backward()",
        "dt.show(y)",
        "ipywidgets.HBox([dt.show(y)])",
        "dt.explore(lambda a: a * x, a=2.0)",
    )
    Path("x").write_text("3")
    code, said = check(path, "--update")
    assert code == 0, said
    Path("x").write_text("3.1")
    assert check(path, "--strict", "--junit-xml", "report.xml")[0] == 1
    found = failures()
    assert sorted(found) == [2, 3, 4]
    assert "gradient of w: was 3.0, now 3.1" in found[2]
    assert "gradient of w: was 3.0, now 3.1" in found[3]
    assert "gradient of a: was 3.0, now 3.1" in found[4]


def test_the_cell_that_calls_exit_is_the_one_that_fails(check):
    code, said = check(write("a.ipynb", "exit(keep_kernel=True)", "exit()", "1"), "--junit-xml", "report.xml")
    assert (code, list(failures())) == (1, [2])
    assert "cell 3: not run: the kernel was lost in cell 2" in said


def test_missing_packages_are_named_in_a_command_that_works(check, monkeypatch):
    monkeypatch.setitem(sys.modules, "nbval", None)
    assert check(write("a.ipynb", "1")) == (
        2,
        "difftool check: checking notebooks needs the `check` extra: pip install nbval\n",
    )
