import gc
import sys
import threading
import types
import weakref

import pytest

import difftool as dt

pytestmark = pytest.mark.usefixtures("no_cycle_collector")


def graph():
    return dt.ones(5, requires_grad=True).exp().sum()


def names(holders):
    return [holder.name for holder in holders]


def test_a_running_total():
    w, total = dt.ones(4, requires_grad=True), 0
    for _ in range(3000):
        loss = w.exp().sum()
        total += loss
    holder = dt.memory.why_alive()[0]
    assert (holder.name, holder.nodes, holder.bytes) == ("total", 9000, 48000)
    assert all(
        words in str(holder) for words in ("`total` holds 9,000 nodes", "48,000 bytes", "total += loss", ".item()")
    )
    assert names(dt.memory.why_alive(loss)) == ["total", "loss"]


def test_items_attributes_slots_and_closures():
    class Slotted:
        __slots__ = ("kept",)

    def closure_over(value):
        return lambda: value

    loss = graph()
    run = types.SimpleNamespace(log={"best": [0, loss]})
    slotted, callback = Slotted(), closure_over(loss)
    slotted.kept = loss
    assert set(names(dt.memory.why_alive(loss))) == {
        "loss",
        "run.log['best'][1]",
        "slotted.kept",
        "callback (its variable `value`)",
    }
    assert run and callback


def test_a_list_of_losses_is_one_holder():
    losses = [graph() for _ in range(50)]
    (holder,) = [each for each in dt.memory.why_alive() if each.name.startswith("losses")]
    assert (holder.name, holder.nodes, holder.bytes) == ("losses", 2 * len(losses), 1000)
    assert ".item()" in holder.advice


def test_a_stored_traceback(monkeypatch):
    def fail():
        loss = graph()
        raise ValueError(loss.item())

    try:
        fail()
    except ValueError as error:
        monkeypatch.setattr(sys, "last_traceback", error.__traceback__, raising=False)
    assert "sys.last_traceback (`loss` in fail)" in names(dt.memory.why_alive())


def test_ipython_s_output_cache(monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.delattr("builtins._", raising=False)
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    try:
        shell.run_cell("import difftool as dt", store_history=True)
        shell.run_cell("dt.ones(2, requires_grad=True).exp()", store_history=True)
        found = {holder.name: holder for holder in dt.memory.why_alive()}
        assert {"Out[2]", "_"} <= set(found)
        assert found["_"].source.startswith("cell 2, line 1") and "%reset -f out" in found["_"].advice
    finally:
        shell.reset()
        InteractiveShell.clear_instance()


def test_a_graph_that_no_variable_leads_to_is_still_reported(monkeypatch):
    monkeypatch.setattr(threading, "hidden", None, raising=False)
    threading.hidden = graph()
    holders = dt.memory.why_alive(threading.hidden)
    assert names(holders) == ["an object that no variable leads to"]


def test_looking_runs_no_user_code_and_keeps_nothing_alive():
    class Touchy(list):
        def __getattribute__(self, name):
            raise AssertionError(name)

        def __iter__(self):
            raise AssertionError

    loss = graph()
    touchy, link = Touchy([loss]), weakref.ref(loss.grad_fn)
    answers = dt.memory.why_alive(), dt.memory.report(), dt.memory.stats()
    del loss, touchy
    assert link() is None
    assert "touchy[0]" in str(answers[0])


def test_no_graph_and_bad_input():
    assert str(dt.memory.why_alive(dt.ones(1))) == "Nothing holds a graph."
    with pytest.raises(TypeError, match="expected a tensor"):
        dt.memory.why_alive([1])


def test_holders_in_classes_slots_defaults_and_iterators():
    class Log:
        losses = (graph(),)

    class Lone:
        __slots__ = "loss"

    class Private:
        __slots__ = ("__loss", "empty")

        def __init__(self):
            self.__loss = graph()

    lone, private = Lone(), Private()
    lone.loss = graph()
    function = lambda *, start=graph(): start  # noqa: B008, E731
    numbered, append = enumerate([graph()]), [graph()].append
    assert sorted(names(dt.memory.why_alive())) == [
        "Log.losses[0]",
        "append[0]",
        "function (a default argument)['start']",
        "lone.loss",
        "numbered[0]",
        "private._Private__loss",
    ]
    del Log.losses, private, function, numbered, append  # A class goes only with the cycle collector.


def test_a_dict_with_many_graphs_is_one_holder():
    few, many = {"a": graph(), "b": graph()}, {f"step {step}": graph() for step in range(100)}
    holders = dt.memory.why_alive()
    assert names(holders) == ["many", "few['a']", "few['b']"]
    assert holders[0].nodes == 200 and "100 items" in holders[0].advice
    del few, many


def test_plain_data_does_not_use_up_the_search(monkeypatch):
    monkeypatch.setattr(dt.memory._paths, "MAX_OBJECTS", 50_000)
    data, run = [(step, "text") for step in range(100_000)], {"losses": [graph()]}
    gc.collect()  # As it would have on its own, which finds that those tuples hold only plain data.
    assert names(dt.memory.why_alive()) == ["run['losses'][0]"]
    del data, run


def test_a_view_is_one_holder_until_its_base_moves_on():
    base = dt.ones(4, requires_grad=True) * 2
    view = base[:2]
    holder = {"base": base}
    del base
    assert sorted(names(dt.memory.why_alive())) == ["holder['base']", "view"]
    holder.pop("base").mul_(3)
    assert sorted(names(dt.memory.why_alive())) == ["view", "view (its base)"]
    del view
