"""The widgets in Jupyter Notebook 7, which the same server offers once it is installed."""

import importlib.util
import json
from urllib.parse import urljoin

import nbformat
import pytest

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("notebook"), reason="Notebook 7 is not installed")

CELLS = [
    "import difftool as dt\ndef square(x):\n    y = x * x\n    return y\ndt.explore(square, x=3.0)",
    "model = dt.nn.Linear(2, 1)\nwith dt.gradient_flow(model) as flow:\n    model(dt.ones(2)).sum().backward()\nflow",
]


def test_widgets_draw_and_hear_from_the_kernel(lab):
    lab.close()
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, lab.folder / "seven.ipynb")
    context = lab.page.context.browser.new_context(storage_state=lab.page.context.storage_state())
    try:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(urljoin(lab.page.url, "/notebooks/seven.ipynb"))
        page.wait_for_selector('.jp-Notebook-ExecutionIndicator[data-status="idle"]', state="attached")
        assert json.loads(page.locator("#jupyter-config-data").text_content())["appName"] == "Jupyter Notebook"
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()

        box = page.locator('.dt-box[data-key="y"]')
        box.click()
        expect(page.locator(".dt-card-title")).to_contain_text("y = ")
        before = box.text_content()
        page.locator(".dt-explorer input[type=range]").first.press("End")
        expect(box).not_to_have_text(before)
        expect(page.locator(".dt-still").first).to_be_hidden()
        expect(page.locator("svg").get_by_text("Gradient norm", exact=True)).to_be_visible()
    finally:
        context.close()
        lab.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
