import numpy as np
import pytest

from rietrans_lab._tasks.splits import Splitter

CLASSES = np.array(["a", "b", "c"])


def test_the_classes_stay_in_proportion():
    labels = np.repeat([0, 1, 2], [500, 300, 200])
    (split,) = Splitter(None, 0, None).by_class(CLASSES, labels)
    assert sorted(np.concatenate(split)) == list(range(1000))
    counts = [np.bincount(labels[part]).tolist() for part in split]
    assert counts == [[280, 168, 112], [70, 42, 28], [150, 90, 60]]


@pytest.mark.parametrize("seed", range(3))
def test_the_classes_stay_in_proportion_when_each_group_has_one(seed):
    groups = np.arange(120) // 4
    for split in Splitter(5, seed, groups).by_class(CLASSES, groups // 10):
        assert np.bincount(groups[split.testing] // 10).tolist() == [8, 8, 8]


@pytest.mark.parametrize("folds", [None, 2, 4])
@pytest.mark.parametrize("groups", [np.arange(120) // 30, np.arange(120) % 24])
def test_no_group_is_on_two_sides(groups, folds):
    labels = np.arange(120) % 3
    for seed in range(3):
        splits = Splitter(folds, seed, groups).by_class(CLASSES, labels)
        for split in splits:
            assert sorted(np.concatenate(split)) == list(range(120))
            assert sum(len(set(groups[part])) for part in split) == len(set(groups))
            assert set(labels[split.training]) == {0, 1, 2}
        if folds:
            assert sorted(np.concatenate([s.testing for s in splits])) == list(range(120))


@pytest.mark.parametrize(("folds", "least"), [(None, 3), (2, 4), (3, 3), (5, 5)])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("others", [5, 40])
def test_the_smallest_class_that_can_be_split(folds, least, grouped, others):
    def split(size, seed):
        labels = np.repeat([0, 1, 2], [others, size, others])
        groups = np.arange(len(labels)) if grouped else None
        return labels, Splitter(folds, seed, groups).by_class(CLASSES, labels)

    for seed in range(5):
        labels, splits = split(least, seed)
        assert all(1 in labels[one.training] for one in splits)
    with pytest.raises(ValueError, match=rf"class 'b' \(first at index {others}\) is too small"):
        split(least - 1, 0)
