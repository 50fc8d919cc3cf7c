"""What a trainer's own torch code may do around a bonus."""

import pytest
import torch

from cig_robot.bonuses import BONUSES
from cig_robot.errors import InputError

pytestmark = pytest.mark.parametrize("kind", sorted(set(BONUSES.values()), key=str))


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu", torch.bfloat16)])
def test_the_callers_mode_changes_nothing(kind, mode, teach, rollout):
    trained, rows = teach(kind(6, 2)), rollout()
    with mode():
        copy = kind(6, 2)
        copy.load_state_dict(trained.state_dict())
        reward = teach(copy, source=lambda: rows).score(*rows)
    assert torch.equal(reward, teach(trained, source=lambda: rows).score(*rows))


def test_moving_or_casting_is_refused(kind):
    bonus = kind(6, 2).to("cpu")
    for change in (bonus.float, lambda: bonus.to("meta")):
        with pytest.raises(InputError, match="device="):
            change()


def test_an_enormous_row_is_dropped(kind, teach, rollout):
    bonus, (obs, action, next_obs, done) = kind(6, 2), rollout()
    obs[0, 0], next_obs[0, 0] = -3e38, 3e38
    bonus.observe(obs, action, next_obs, done)
    assert bonus.update()["rows_dropped"] == 1
    assert teach(bonus).score(*rollout()).isfinite().all()
