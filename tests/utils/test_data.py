import multiprocessing
import os
import time
from collections import namedtuple

import numpy as np
import pytest

import difftool as dt
from difftool.utils import data
from difftool.utils.data import DataLoader

Point = namedtuple("Point", "x y")


def plain(value):
    """Comparable between the libraries."""
    if hasattr(value, "requires_grad"):
        return str(value.dtype).split(".")[1], value.tolist()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return (type(value).__name__, [plain(each) for each in value]) if isinstance(value, list | tuple) else value


def datasets(lib):
    tools = lib.utils.data

    class Stream(tools.IterableDataset):
        def __iter__(self):
            return iter(range(5))

    rows = tools.TensorDataset(lib.tensor(np.arange(10.0).reshape(5, 2)), lib.tensor([4, 3, 2, 1, 0]))
    mixed = [
        {"n": i, "f": i / 2, "b": i > 1, "s": str(i), "a": np.full(2, i, "int16"), "p": Point(np.float32(i), (i, "t"))}
        for i in range(5)
    ]
    return {
        "rows": rows,
        "subset": tools.Subset(tools.Subset(rows, [4, 0, 2, -2]), [3, 1, 0]),
        "joined": rows + tools.Subset(rows, [1]),
        "mixed": mixed,
        "stream": Stream(),
    }


@pytest.mark.parametrize("name", list(datasets(dt)))
@pytest.mark.parametrize(
    "options",
    [{}, {"batch_size": 2}, {"batch_size": 2, "drop_last": True}, {"batch_size": None}, {"collate_fn": len}],
    ids=str,
)
def test_batches_are_pytorchs(torch, name, options):
    ours, theirs = (lib.utils.data.DataLoader(datasets(lib)[name], **options) for lib in (dt, torch))
    assert [plain(batch) for batch in ours] == [plain(batch) for batch in theirs]
    assert name == "stream" or len(ours) == len(theirs)


@pytest.mark.parametrize(
    "mistake",
    [
        "DataLoader([1], batch_size=0)",
        "DataLoader([1], shuffle=True, sampler=[0])",
        "DataLoader([1], batch_size=2, batch_sampler=[[0]])",
        "DataLoader([1], num_workers=-1)",
        "DataLoader([1], persistent_workers=True)",
        "DataLoader([], shuffle=True)",
        "list(DataLoader([[1], [1, 2]], batch_size=2))",
        "list(DataLoader([lib.ones(1), lib.ones(2)], batch_size=2))",
        "list(DataLoader([None]))",
        "TensorDataset(lib.ones(1), lib.ones(2))",
        "setattr(DataLoader([1]), 'batch_size', 2)",
        "setattr(DataLoader([1]), 'sampler', [0])",
        "setattr(DataLoader([1]), 'drop_last', True)",
        "list(WeightedRandomSampler([1, 1], 3, replacement=False))",
        "random_split(range(5), [2, 2])",
        "DistributedSampler(range(5), 2, 2)",
    ],
)
def test_mistakes_raise_pytorchs_error(torch, mistake):
    with pytest.raises(Exception) as expected:
        eval(mistake, {**vars(torch.utils.data), "lib": torch})
    with pytest.raises(expected.type):
        eval(mistake, {**vars(data), "lib": dt})


def test_shuffling_differs_by_epoch_and_repeats_by_seed():
    def epochs(**options):
        loader = DataLoader(range(30), batch_size=30, shuffle=True, **options)
        return [next(iter(loader)).tolist() for _ in range(2)]

    dt.manual_seed(3)
    first, second = epochs()
    assert first != second and sorted(first) == list(range(30))
    dt.manual_seed(3)
    assert epochs() == [first, second]
    assert epochs(generator=dt.Generator().manual_seed(1)) == epochs(generator=dt.Generator().manual_seed(1))


def test_a_weighted_sampler_follows_its_weights_from_epoch_to_epoch():
    sampler = data.WeightedRandomSampler([1, 0], 3)
    assert (list(sampler), sampler.weights.dtype) == ([0, 0, 0], dt.float64)
    sampler.weights = dt.tensor([0.0, 1.0])
    assert list(sampler) == [1, 1, 1]


def test_random_samplers():
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert len(set(data.RandomSampler(range(100), replacement=True))) < 100
    assert sorted(data.SubsetRandomSampler([7, 5, 9])) == [5, 7, 9]
    counts = np.bincount(list(data.WeightedRandomSampler(dt.tensor([1.0, 0.0, 3.0]), 4000)))
    assert counts / 4000 == pytest.approx([0.25, 0, 0.75], abs=0.03)


@pytest.mark.parametrize("lengths", [[3, 8], [0.5, 0.25, 0.25], [0.7, 0.2, 0.1], [11]])
def test_splits_have_pytorchs_sizes_and_share_nothing(torch, lengths):
    parts = data.random_split(range(11), lengths)
    assert list(map(len, parts)) == list(map(len, torch.utils.data.random_split(range(11), lengths)))
    assert sorted(sample for part in parts for sample in part) == list(range(11))


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [1, 6, 7])
def test_shares_of_ranks_are_pytorchs(torch, size, drop_last):
    for rank in range(3):
        ours, theirs = (
            lib.utils.data.DistributedSampler(range(size), 3, rank, shuffle=False, drop_last=drop_last)
            for lib in (dt, torch)
        )
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))


def test_ranks_agree_on_each_epochs_shuffle():
    samplers, orders = [data.DistributedSampler(range(20), 2, rank) for rank in range(2)], []
    for epoch in range(2):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        orders.append([index for sampler in samplers for index in sampler])
    assert orders[0] != orders[1] and sorted(orders[0]) == sorted(orders[1]) == list(range(20))


class Noisy:
    def __init__(self, trouble=None):
        self.trouble = trouble

    def __len__(self):
        return 8

    def __getitem__(self, index):
        if index == 5 and self.trouble == "raise":
            raise LookupError("sample 5 is bad")
        if index == 5 and self.trouble == "exit":
            os._exit(1)
        if index == 5 and self.trouble == "hang":
            time.sleep(100)
        return index, dt.rand(()), np.random.rand(), os.getpid()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
class TestWorkers:
    @pytest.fixture(autouse=True)
    def no_process_is_left(self):
        before = set(multiprocessing.active_children())
        yield
        assert set(multiprocessing.active_children()) <= before

    def test_batches_come_in_order_and_repeat_whatever_the_number_of_workers(self):
        runs = []
        for count in (1, 2):
            dt.manual_seed(1)
            fields = zip(*DataLoader(Noisy(), batch_size=2, num_workers=count))
            *run, processes = (dt.cat(list(field)).tolist() for field in fields)
            assert run[0] == list(range(8)) and len(set(run[1])) == len(set(run[2])) == 8
            assert os.getpid() not in processes
            runs.append(run)
        assert runs[0] == runs[1]

    def test_persistent_workers_last_as_long_as_the_loader(self):
        loader = DataLoader(Noisy(), num_workers=1, persistent_workers=True)
        first, second = next(iter(loader)), next(iter(loader))
        assert first[3].item() == second[3].item() and first[1].item() != second[1].item()

    @pytest.mark.parametrize(
        ("trouble", "error", "message"),
        [("raise", LookupError, "sample 5"), ("exit", RuntimeError, "exited"), ("hang", RuntimeError, "timed out")],
    )
    def test_trouble_in_a_worker_is_reported(self, trouble, error, message):
        with pytest.raises(error, match=message):
            list(DataLoader(Noisy(trouble), num_workers=1, timeout=1.5 if trouble == "hang" else 0))
