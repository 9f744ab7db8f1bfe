import pytest

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

WIDGET = """
import difftool as dt

%load_ext difftool
w = dt.ones(3, requires_grad=True)
widget = dt.bench.widget("lstm")
widget.controls["pytorch"].value = False
widget
"""


def test_the_timing_widget_runs_the_chosen_workload(lab):
    lab.open([WIDGET, "%%timings --repeats 3\nw.exp()"])
    output = lab.run(0)
    plot = output.locator(".dt-figure")
    expect(plot).to_contain_text("backward")
    expect(output.locator("img")).to_be_hidden()

    output.get_by_label("Workload").select_option("lstm_cloned")
    expect(output).to_contain_text("earlier settings")
    output.get_by_label("Reuse buffers").uncheck()
    output.get_by_role("button", name="Run").click()
    expect(plot).to_contain_text("lstm_cloned")
    assert lab.evaluate("widget.report.settings['reuse']") is False

    expect(lab.run(1).locator("img")).to_be_visible()
