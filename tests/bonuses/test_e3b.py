import torch
from torch.testing import assert_close

from cig_robot.bonuses import E3B
from cig_robot.models.elliptical import EllipticalMemory


def by_definition(features, done, valid, ridge):
    start = ridge * torch.eye(features.shape[-1], dtype=torch.float64)
    covariance, results = start, []
    for row, end in zip((features * valid[..., None]).double()[..., None], done, strict=True):
        results.append((row.mT @ torch.linalg.solve(covariance, row)).flatten())
        covariance = torch.where(end[:, None, None], start, covariance + row @ row.mT)
    return torch.stack(results).float()


def test_the_memory_matches_its_definition_across_calls_ends_and_invalid_rows():
    features = torch.randn(40, 5, 8)
    done, valid = torch.rand(40, 5) < 0.15, torch.rand(40, 5) < 0.7
    assert (done & ~valid).any()
    spoilt = torch.where(valid[..., None], features, torch.nan)
    memory, results = EllipticalMemory(8, ridge=0.1), []
    for piece in zip(spoilt.split(7), done.split(7), valid.split(7), strict=True):
        memory(*piece, remember=False)
        results.append(memory(*piece, remember=True))
    assert_close(torch.cat(results), by_definition(features, done, valid, 0.1), rtol=1e-4, atol=0)


def test_the_memory_stays_accurate_over_a_long_episode_of_large_and_similar_features():
    features = 100 * torch.randn(1, 2, 32) + 0.03 * torch.randn(3000, 2, 32).cumsum(0)
    valid = torch.ones(3000, 2, dtype=torch.bool)
    found = EllipticalMemory(32, ridge=0.1)(features, ~valid, valid, remember=True)
    assert_close(found, by_definition(features, ~valid, valid, 0.1), rtol=0.01, atol=0)


def test_a_place_pays_less_with_each_visit_until_the_episode_ends():
    obs = torch.randn(6).expand(6, 1, 6)
    done = torch.arange(6)[:, None] == 2
    reward = E3B(6, 2).score(obs, torch.zeros(6, 1, 2), obs, done).flatten()
    assert reward[0] > reward[1] > reward[2] > 0
    assert_close(reward[3:], reward[:3])
