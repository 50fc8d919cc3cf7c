import torch

from cig_robot.models.ring import Ring


def newest_first(ring, latest):
    count = min(latest, int(ring.held()))
    return ring.take(ring.slots((torch.arange(count) + 0.5) / count, torch.tensor(latest))).flatten().tolist()


def test_it_keeps_the_latest_wanted_rows():
    ring, rows = Ring(4, 1), torch.arange(20.0)[:, None]
    ring.add(rows[:4], torch.tensor([False, True, False, True]))
    assert newest_first(ring, 100) == [3, 1]
    ring.add(rows[4:7], torch.ones(3, dtype=torch.bool))
    assert newest_first(ring, 100) == [6, 5, 4, 3]
    assert newest_first(ring, 2) == [6, 5]


def test_more_rows_than_it_holds_leave_the_last_ones():
    ring, rows = Ring(3, 1), torch.arange(20.0)[:, None]
    ring.add(rows, rows % 2 == 0)
    assert newest_first(ring, 100) == [18, 16, 14]
