import pytest
import torch

from cig_robot.models.noise_filter import NoiseFilter

ROWS = 6000


def fitted(obs, next_obs, forecast=None):
    noise = NoiseFilter(obs.shape[1])
    noise.add(obs, obs if forecast is None else forecast, next_obs, torch.ones(len(obs), dtype=torch.bool))
    noise.refresh(torch.tensor(1.0))
    return noise


def drifting(size):
    state = torch.randn(ROWS, size)
    return state, state + 0.1 * torch.randn(ROWS, size)


@pytest.mark.parametrize("size", [3, 300])
def test_a_channel_of_noise_is_removed_and_the_others_pass(size):
    obs, next_obs = (torch.cat([torch.rand(ROWS, 1) + 7, state], 1) for state in drifting(size))
    noise = fitted(obs, next_obs)
    assert noise.channel_weights.tolist() == pytest.approx([0] + [1] * size, abs=0.05)
    assert (noise(obs)[:, 1:] - obs[:, 1:]).std() < 0.02


def test_noise_that_shares_every_channel_with_signal_is_removed():
    states, mixing = drifting(4), torch.linalg.qr(torch.randn(6, 6)).Q * torch.logspace(-2, 2, 6)

    def seen(state):
        return torch.cat([state, torch.randn(ROWS, 2)], 1) @ mixing

    noise = fitted(*map(seen, states))
    first, second = (noise(seen(states[0])) @ mixing.inverse() for _ in range(2))
    assert (first - second).std() < 0.03
    assert (first[:, :4] - states[0]).std() < 0.02


def test_a_screen_lit_in_one_place_keeps_only_its_brightness():
    lit = (torch.rand(ROWS, 1) < 0.3).float()
    obs, next_obs = (lit * torch.rand(ROWS, 16) for _ in range(2))
    passed = fitted(obs, next_obs)(obs)[lit[:, 0] > 0]
    assert passed.mean() == pytest.approx(0.5, abs=0.02)
    assert passed.std(1).mean() < 0.05 * obs[lit[:, 0] > 0].std(1).mean()


def test_what_the_forecast_explains_is_not_noise():
    obs, next_obs = torch.randn(2, ROWS, 2)
    forecast = next_obs * torch.tensor([1, 0])
    assert fitted(obs, next_obs, forecast).channel_weights.tolist() == pytest.approx([1, 0], abs=0.01)


def test_a_rare_event_and_a_constant_are_not_noise():
    obs, next_obs = torch.zeros(2, ROWS, 2)
    next_obs[:3, 0] = 1
    assert fitted(obs, next_obs).channel_weights.tolist() == [1, 1]
