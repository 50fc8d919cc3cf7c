import pytest
import torch

from cig_envs.light.causal_chains import DUDS, LAMPS, CausalChains


def poke(lit, poked, objects, causes):
    """The rules, on a set of lit objects."""
    lit = lit ^ {poked} & objects
    while unsupported := {effect for cause, effect in causes if effect in lit and cause not in lit}:
        lit -= unsupported
    return lit


@pytest.mark.parametrize(("seed", "difficulty"), [(100, "easy"), (101, "medium"), (102, "medium")])
def test_objects_follow_their_causes(seed, difficulty):
    core = CausalChains(8, difficulty=difficulty)
    core.reset(seed=seed)
    objects = set(core.object_at.values())
    causes = [(core.object_at[cause], core.object_at[effect]) for cause, effect in core.causes]
    generator = torch.Generator().manual_seed(seed)
    panels = [set() for _ in range(8)]
    for _ in range(150):
        # Mostly the solver's actions, so that random pokes meet deep states.
        at_random = torch.randint(core.objects, (8,), generator=generator)
        action = torch.where(torch.rand(8, generator=generator) < 0.2, at_random, core.solver_action())
        step = core.step(action)
        for world, poked in enumerate(action.tolist()):
            lit = poke(panels[world], poked, objects, causes)
            assert set(step.final_obs[world].nonzero().flatten().tolist()) == lit
            assert step.terminated[world] == all(effect in lit for _, effect in causes)
            panels[world] = set() if step.terminated[world] else lit


def test_links_join_the_chains_and_distractors_have_none():
    core = CausalChains()
    core.reset(seed=100)
    assert sum(cause[0] != effect[0] for cause, effect in core.causes) == 3
    assert not core.coverage.reachable.all()
    linked = {member for link in core.causes for member in link}
    assert len(linked) == core.objects - LAMPS - DUDS
