import argparse
import gc
import json
import time
from pathlib import Path

import pytest

import difftool as dt
from difftool import bench
from difftool.bench import Report, Samples, Timings, _command

nn = dt.nn
STORED = Path(__file__).parents[1] / "formats" / "bench_v1.json"


class Clock:
    """Time that passes only when the code under test says so."""

    now = 0.0

    def passing(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)
    return clock


def test_the_phases_are_timed_apart_after_a_warm_up(clock):
    calls = []

    def function(x):
        calls.append(None)
        clock.passing(100 if len(calls) < 3 else 2 if dt.is_grad_enabled() else 1)
        y = x * x
        if y.requires_grad:
            y.register_hook(lambda grad: clock.passing(4))
        return y

    timings = bench.run(function, dt.ones(3), repeats=7)
    assert {name: phase.samples for name, phase in timings.phases.items()} == {
        "inference": [1] * 7,
        "forward": [2] * 7,
        "backward": [4] * 7,
    }
    assert len(bench.run(function, dt.ones(3), seconds=70).forward.samples) == 10


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("wrapped", [False, True], ids=["module", "closure"])
@pytest.mark.parametrize("measure", [bench.run, bench.profile])
def test_it_leaves_no_trace(measure, wrapped, training):
    model = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()).train(training)
    x = dt.randn(5, 4)
    model[1].bias.grad = gradient = dt.ones(4)
    before = {name: each.clone() for name, each in [*model.state_dict().items(), ("x", x)]}
    dt.manual_seed(3)
    with dt.record() as recording:
        measure((lambda x: model(x)) if wrapped else model, x, repeats=2)
    drawn = dt.rand(1)
    dt.manual_seed(3)
    assert drawn == dt.rand(1)
    assert all(dt.equal(before[name], each) for name, each in [*model.state_dict().items(), ("x", x)])
    assert {part.training for part in model.modules()} == {training}
    assert model[1].weight.grad is None and model[1].bias.grad is gradient and gradient.tolist() == [1] * 4
    assert not recording.nodes and not x.requires_grad and gc.isenabled()


def test_inference_is_in_evaluation_mode_and_a_frozen_layer_stays_frozen():
    model, seen = nn.Sequential(nn.Linear(2, 2), nn.Dropout().eval()), set()
    model.register_forward_hook(lambda *_: seen.add((dt.is_grad_enabled(), model[0].training, model[1].training)))
    bench.run(model, dt.ones(2), repeats=1)
    assert seen == {(False, False, False), (True, True, False)}


def test_an_older_graph_stays_usable():
    w = dt.tensor(2.0, requires_grad=True)
    hidden = w.exp()
    bench.run(lambda: (hidden * hidden, hidden + 1), repeats=2)
    hidden.backward()
    assert w.grad == hidden


def test_a_result_with_no_gradient_has_no_backward():
    timings = bench.run(dt.argmax, dt.ones(3), repeats=1)
    assert list(timings.phases) == ["inference", "forward"]
    assert "nothing to differentiate" in repr(timings)


def test_peak_memory_grows_with_what_backward_needs():
    def chain(length):
        return nn.Sequential(*[nn.Tanh()] * length), dt.ones(25_000)

    short, long = bench.sweep(chain, [5, 15], repeats=1).timings
    assert long.peak_bytes - short.peak_bytes == pytest.approx(10 * 100_000, rel=0.01)


def test_rivals_take_turns():
    calls = []
    report = bench.race({name: lambda x, name=name: calls.append(name) or x for name in "ab"}, dt.ones(1), repeats=5)
    assert "".join(calls).endswith("aabb" * 5)
    assert report["b"] is report.timings[1]


def test_a_profile_charges_each_op_and_its_modules(clock, monkeypatch):
    backend = dt.ones(1)._backend
    run = type(backend).run
    monkeypatch.setattr(type(backend), "run", lambda *args: clock.passing(args[1] == "softmax") or run(*args))
    monkeypatch.setattr(type(backend), "run_backward", lambda *args: clock.passing(10 * (args[1] == "linear")))
    costs = bench.profile(nn.Sequential(nn.Sequential(nn.Linear(2, 2), nn.Softmax(0)), nn.Linear(2, 2)), dt.ones(2))
    assert costs.ops == {"linear": bench.Cost(2, 0, 20), "softmax": bench.Cost(1, 1, 0)}
    assert {path: cost.total for path, cost in costs.modules.items()} == {"": 21, "0": 11, "0.0": 10, "0.1": 1, "1": 10}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: bench.run(dt.ones(1)), TypeError, r"run\(model, x\)"),
        (lambda: bench.run(lambda: 3), TypeError, "no tensor in it"),
        (lambda: bench.run(dt.exp, dt.ones(1), repeats=0), ValueError, "repeats"),
        (lambda: bench.run(dt.exp, dt.ones(1), seconds=dt.inf), ValueError, "seconds"),
        (lambda: bench.race([dt.exp]), TypeError, "dict"),
        (lambda: bench.sweep(nn.Tanh, []), ValueError, "positive numbers"),
        (lambda: bench.sweep(lambda n: nn.Tanh(), [1]), TypeError, "not a tuple"),
        (lambda: bench.suite("conv"), ValueError, "conv2d"),
        (lambda: bench.suite(size="huge"), ValueError, "small, medium, full"),
    ],
)
def test_a_wrong_call_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert gc.isenabled()


def test_every_workload_runs_and_its_report_survives_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(bench._trial, "_peak_bytes", lambda trial: 1)  # Searching the heap is most of the time here.
    shares = []
    report = bench.suite(size="small", pytorch=False, repeats=1, progress=shares.append)
    assert [each.name for each in report.timings if each.backward.samples] == list(bench.WORKLOADS)
    assert shares == sorted(shares) and shares[-1] == 1
    report.save(tmp_path / "report.json")
    assert bench.load(tmp_path / "report.json") == report


def test_the_switches_reach_the_engine():
    def peak(**switches):
        return bench.suite("cnn", size="small", pytorch=False, repeats=1, **switches)["cnn"].peak_bytes

    assert peak(policy="off") > peak()


def test_pytorch_runs_beside_us(torch):
    state = torch.get_rng_state()
    report = bench.suite("mlp", size="small", repeats=1)
    assert list(report["mlp", "PyTorch"].phases) == list(report["mlp", "difftool"].phases)
    assert torch.equal(state, torch.get_rng_state())


def report_of(**forward):
    return Report([Timings(name, forward=Samples(samples)) for name, samples in forward.items()])


def test_only_changes_beyond_noise_are_reported():
    before = report_of(faster=[2, 2.1, 2.2], slower=[1, 1, 1], noisy=[1, 2, 3], slight=[1, 1, 1], gone=[1])
    after = report_of(faster=[1, 1.05, 1.1], slower=[1.5] * 3, noisy=[1.2, 2.5, 3.5], slight=[1.02] * 3)
    after.hardware["threads"] += 1
    comparison = bench.compare(before, after)
    assert [change.name for change in comparison.changes if change.beyond_noise] == ["faster", "slower"]
    for words in ("2.00× faster", "1.50× slower", "2 of 4", "threads was", "only the first has gone"):
        assert words in repr(comparison)


def test_a_stored_report_still_opens():
    report = bench.load(STORED)
    assert report["softmax"].backward.median == 0.03
    assert report.settings["size"] == "full"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:50], "not JSON"),
        (lambda text: "[]", "not a benchmark report"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace("phases", "other"), "'phases' is missing"),
        (lambda text: text.replace("0.03", "NaN"), "times in seconds"),
        (lambda text: text.replace("0.03", '"fast"'), "found str"),
        (lambda text: text.replace("0.03", "true"), "'backward' of 'softmax' should hold times in seconds"),
        (lambda text: text.replace('"version": 1', '"version": "1"'), "'version' should hold a whole number"),
        (lambda text: text.replace('"peak_bytes": ', '"peak_bytes": -'), "'peak_bytes' should hold a whole number"),
        (lambda text: text.replace('"peak_bytes": ', '"peak_bytes": ' + "9" * 400), "'peak_bytes' should hold"),
        (lambda text: text.replace("1.5", "Infinity"), "'compile_seconds' should hold times in seconds"),
        (lambda text: text.replace('"softmax"', "null"), "'name' should hold text"),
        (lambda text: text.replace('"backward"', '"sideways"'), "the phase 'sideways'"),
    ],
)
def test_a_damaged_report_is_explained(tmp_path, damage, words):
    (tmp_path / "bad.json").write_text(damage(STORED.read_text()))
    with pytest.raises(ValueError, match=words):
        bench.load(tmp_path / "bad.json")


def command(line):
    parser = argparse.ArgumentParser()
    _command.add_arguments(parser)
    return _command.run(parser.parse_args(line.split()))


def test_the_command_measures_saves_and_compares(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert command("lstm --size small --repeats 2 --no-pytorch --no-reuse -o a.json --plot a.svg") == 0
    saved = json.loads(Path("a.json").read_text())
    assert saved["settings"]["reuse"] is False and saved["hardware"]["cores"] and saved["versions"]["numpy"]
    assert command("compare a.json a.json") == 0
    assert "0 of 3 figures changed" in capsys.readouterr().out
    assert Path("a-vs-a.png").read_bytes().startswith(b"\x89PNG") and "<svg" in Path("a.svg").read_text()


@pytest.mark.parametrize(
    "line", ["lstn", "compare a.json", "compare a.json b.json", "-o nowhere/a.json", "--plot a.bmp", "--device tpu"]
)
def test_the_command_refuses_a_wrong_call(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert command(line) == 2
    assert capsys.readouterr().err.startswith("difftool bench: ")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("tracked", [False, True])
def test_code_that_works_in_place_gets_the_same_input_each_time(tracked):
    x, seen = dt.ones(3, requires_grad=tracked) * 1, set()

    def double(x):
        seen.add(x.sum().item())
        return x.mul_(2)

    assert len(bench.run(double, x, repeats=3).backward.samples) == 3
    assert seen == {3} and x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("deed", ["calls backward", "steps an optimizer"])
def test_a_whole_training_step_is_refused_before_it_changes_anything(deed):
    w = nn.Parameter(dt.ones(2))
    w.grad, optimizer = dt.ones(2), dt.optim.SGD([w], lr=0.1)

    def step():
        loss = (w * w).sum()
        if deed == "calls backward":
            loss.backward()
        optimizer.step()
        return loss

    with pytest.raises(RuntimeError, match=f"{deed} itself"):
        bench.run(step)
    assert w.tolist() == w.grad.tolist() == [1, 1]
