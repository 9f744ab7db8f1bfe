import json

import nbformat
import pytest

from difftool.check.notebook_file import NotebookError, NotebookFile, Replacement


def document(printed="old é\n", count=7, **metadata):
    output = {"name": "stdout", "output_type": "stream", "text": [printed]}
    return {
        "nbformat": 4,
        "nbformat_minor": 0,
        "metadata": {"colab": {"provenance": []}, "z": 1.0, **metadata},
        "cells": [
            {"cell_type": "markdown", "source": 'é "outputs": [', "metadata": {}},
            {
                "cell_type": "code",
                "source": ["x"],
                "metadata": {"id": "a"},
                "execution_count": count,
                "outputs": [output],
            },
        ],
    }


def written(value, **style):
    return json.dumps(value, **{"indent": 1, "ensure_ascii": False, **style})


STYLES = {
    "Jupyter": lambda value: (written(value) + "\n").encode(),
    "Colab": lambda value: written(value, indent=2).encode(),
    "tabs": lambda value: written(value, indent="\t").encode(),
    "one line": lambda value: written(value, indent=None).encode(),
    "escaped": lambda value: written(value, ensure_ascii=True).encode(),
    "CRLF": lambda value: written(value).replace("\n", "\r\n").encode(),
    "BOM": lambda value: written(value).encode("utf-8-sig"),
    "UTF-16": lambda value: written(value).encode("utf-16"),
}
FRESH = [{"output_type": "stream", "name": "stdout", "text": "new ü\n"}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lesson.ipynb"


@pytest.mark.parametrize("style", STYLES)
def test_storing_changes_nothing_else(path, style):
    path.write_bytes(STYLES[style](document()))
    file = NotebookFile(path)
    assert file.code_cells[0].outputs[0].text == "old é\n"
    assert file.store({0: Replacement(1, FRESH)})
    assert path.read_bytes() == STYLES[style](document("new ü\n", count=1))
    assert not NotebookFile(path).store({0: Replacement(1, FRESH)})


def test_a_cell_stripped_of_its_keys_gets_them_back(path):
    path.write_text(written({"cells": [{"cell_type": "code", "source": "x"}], "nbformat": 4}))
    NotebookFile(path).store({0: Replacement(1, FRESH)})
    (cell,) = NotebookFile(path).code_cells
    assert (cell.execution_count, cell.outputs) == (1, FRESH)


def test_nbformat_3_stays_nbformat_3(path):
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1 + 1")]), path, version=3)
    result = {"output_type": "execute_result", "data": {"text/plain": "2"}, "metadata": {}, "execution_count": 1}
    NotebookFile(path).store({0: Replacement(1, [*FRESH, result])})
    assert json.loads(path.read_bytes())["nbformat"] == 3
    nbformat.validate(json.loads(path.read_bytes()))
    assert NotebookFile(path).code_cells[0].outputs == [*FRESH, result]


def test_a_file_saved_meanwhile_is_not_overwritten(path):
    path.write_bytes(STYLES["Jupyter"](document()))
    file = NotebookFile(path)
    path.write_text("newer")
    with pytest.raises(NotebookError, match="saved by something else"):
        file.store({0: Replacement(1, FRESH)})
    assert path.read_text() == "newer"


def code(**fields):
    return written({"nbformat": 4, "cells": [{"cell_type": "code", "source": "", **fields}]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ('{\n<<<<<<< HEAD\n"a": 1\n=======\n"a": 2\n>>>>>>> main\n}', "merge-conflict marks .* line 2"),
        (code(source="<<<<<<< local\na\n=======\nb\n>>>>>>> remote"), "cell 1 has merge-conflict marks"),
        (written(document())[:150], "cut short"),
        ('{"cells": [],, }', "JSON is broken at line 1, column 14"),
        ("[" * 100_000, "JSON cannot be read"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("<!DOCTYPE html><html>", "web page"),
        ("[1]", "not a notebook"),
        ('{"cells": 3}', "not a notebook"),
        ('{"cells": [3]}', "entry 1"),
        ('{"cells": [], "nbformat": 9}', "nbformat is 9"),
        (code(source=3), "cell 1 is damaged"),
        (code(source=[3]), "not laid out"),
        (code(outputs=[{"output_type": "stream"}]), "damaged output"),
        (written(document(kernelspec={"name": "ir"})), "language is R"),
        (written(document(language_info={"name": "julia"})), "language is julia"),
        (written(document()).encode("cp1252"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_notebook_has_its_cause_named(path, content, cause):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(NotebookError, match=cause):
        NotebookFile(path)
