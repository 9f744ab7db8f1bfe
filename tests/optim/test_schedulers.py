import io

import pytest

import difftool as dt
from difftool.optim import lr_scheduler

SCHEDULES = [
    "StepLR(o, 3, 0.5)",
    "MultiStepLR(o, [0, 2, 5, 5], 0.5)",
    "ExponentialLR(o, 0.9)",
    "LinearLR(o, 0.1, 0.8, total_iters=6)",
    "CosineAnnealingLR(o, 5, eta_min=0.01)",
    "CosineAnnealingLR(o, 1)",
    "LambdaLR(o, lambda epoch: 1 / (1 + epoch))",
    "LambdaLR(o, [lambda epoch: 0.5**epoch, abs])",
    "SequentialLR(o, [LinearLR(o, 0.1, total_iters=3), CosineAnnealingLR(o, 8), StepLR(o, 2)], [3, 9])",
    "SequentialLR(o, [LinearLR(o, 0.1, total_iters=0), CosineAnnealingLR(o, 8)], [0])",
    "SequentialLR(o, [LambdaLR(o, lambda epoch: 0.5), ExponentialLR(o, 0.5), LambdaLR(o, lambda e: e)], [0, 5])",
    "ReduceLROnPlateau(o, patience=1, factor=0.5, cooldown=1, min_lr=[0.2, 0])",
    "ReduceLROnPlateau(o, 'max', patience=0, threshold=1.5, threshold_mode='abs')",
]


def start(lib, schedule):
    groups = [{"params": [lib.zeros(1, requires_grad=True)], "lr": rate} for rate in (1.0, 0.1)]
    return eval(schedule, {**vars(lib.optim.lr_scheduler), "o": lib.optim.SGD(groups)})


def rates(scheduler, epochs):
    found = []
    for epoch in epochs:
        found += [*scheduler.get_last_lr(), *(group["lr"] for group in scheduler.optimizer.param_groups)]
        scheduler.optimizer.step()
        scheduler.step(*[abs(epoch - 3)] * hasattr(scheduler, "patience"))
    return found


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_rates_are_pytorchs(torch, schedule):
    ours, theirs = (rates(start(lib, schedule), range(16)) for lib in (dt, torch))
    assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("schedule", [each for each in SCHEDULES if "abs]" not in each])
def test_state_has_pytorchs_layout(torch, schedule):
    def public(scheduler):
        return {key: value for key, value in scheduler.state_dict().items() if not key.startswith("_")}

    assert public(start(dt, schedule)) == public(start(torch, schedule))


@pytest.mark.parametrize("pause", [0, 4])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_saved_schedule_goes_on_exactly(schedule, pause):
    first, second, file = start(dt, schedule), start(dt, schedule), io.BytesIO()
    rates(first, range(pause))
    dt.save([first.optimizer.state_dict(), first.state_dict()], file)
    for target, state in zip((second.optimizer, second), dt.load(io.BytesIO(file.getvalue()))):
        target.load_state_dict(state)
    assert rates(second, range(pause, 14)) == rates(first, range(pause, 14))


@pytest.mark.parametrize(
    "schedule",
    ["StepLR(o, 2, last_epoch={})", "ExponentialLR(o, 0.5, last_epoch={})", "CosineAnnealingLR(o, 9, last_epoch={})"],
)
def test_resuming_by_last_epoch_is_pytorchs(torch, schedule):
    found = []
    for lib in (dt, torch):
        first = start(lib, schedule.format(-1))
        rates(first, range(4))
        found.append(rates(eval(schedule.format(3), {**vars(lib.optim.lr_scheduler), "o": first.optimizer}), range(4)))
    assert found[0] == pytest.approx(found[1])


def test_two_schedules_on_one_optimizer_multiply():
    first = start(dt, "ExponentialLR(o, 0.5)")
    second = lr_scheduler.StepLR(first.optimizer, 1, 0.25)
    first.optimizer.step()
    first.step()
    second.step()
    assert second.get_last_lr()[0] == 0.125


def test_stepping_before_the_optimizer_warns():
    with pytest.warns(UserWarning, match="skips the first learning rate"):
        start(dt, "StepLR(o, 1)").step()


def test_another_schedulers_state_is_refused():
    scheduler = start(dt, "StepLR(o, 1)")
    before = scheduler.state_dict()
    with pytest.raises(ValueError, match="not the state of a StepLR"):
        scheduler.load_state_dict(start(dt, "ExponentialLR(o, 0.5)").state_dict())
    assert scheduler.state_dict() == before


def test_a_scheduler_of_ones_own_takes_over_from_the_present_rates(torch):
    def found(lib):
        schedules = lib.optim.lr_scheduler

        class Decay(schedules.LRScheduler):
            def get_lr(self):
                return [group["lr"] * 0.9 for group in self.optimizer.param_groups]

        optimizer = lib.optim.SGD([lib.zeros(1, requires_grad=True)], lr=1.0)
        parts = [schedules.LinearLR(optimizer, 0.1), Decay(optimizer)]
        return rates(schedules.SequentialLR(optimizer, parts, [3]), range(6))

    assert found(dt) == pytest.approx(found(torch))


def test_a_group_that_a_schedule_does_not_know_is_an_error():
    scheduler = start(dt, "LambdaLR(o, lambda epoch: 0.5**epoch)")
    scheduler.optimizer.add_param_group({"params": [dt.zeros(1, requires_grad=True)]})
    with pytest.raises(ValueError, match="2 learning rates for 3 parameter groups"):
        rates(scheduler, range(1))
