import numpy as np
import pytest
from pointops.data.splits import stratified


def test_stratified_takes_a_share_of_each_class():
    labels = np.repeat([0, 1, 2], [100, 20, 1])
    assert np.bincount(labels[stratified(labels, 0.1, 0)]).tolist() == [10, 2, 1]
    assert np.bincount(labels[stratified(labels, 0.1, 0, leave=1)]).tolist() == [10, 2]
    assert (stratified(labels, 0.1, 0) != stratified(labels, 0.1, 1)).any()
    odd = np.arange(121) % 2 == 1
    assert not (stratified(labels, 0.4, 0, avoid=odd) & odd).any()


@pytest.mark.parametrize("seed", range(5))
def test_neither_groups_nor_copies_straddle(seed):
    labels, groups, ids = np.repeat([0, 1], 100), np.arange(200) // 4, np.arange(200)
    ids[4::16] = ids[3::16]
    chosen = stratified(labels, 0.2, seed, leave=1, ties=[groups, ids])
    assert set(groups[chosen]).isdisjoint(groups[~chosen]) and set(ids[chosen]).isdisjoint(ids[~chosen])
    assert np.bincount(labels[chosen]).tolist() == [20, 20]


def test_whole_subjects_are_taken_but_never_the_last():
    labels, subjects = np.tile(np.arange(4), 10), np.arange(40) // 8
    for share, count in ((0.01, 1), (0.4, 2), (0.99, 4)):
        chosen = stratified(labels, share, 0, leave=1, ties=[subjects])
        assert (chosen.sum(), len(set(subjects[chosen]))) == (8 * count, count)
    avoid = (subjects != 3) & (labels == 0)
    assert set(subjects[stratified(labels, 0.2, 0, ties=[subjects], avoid=avoid)]) == {3}
