"""Record every loss of one run."""

from dataclasses import dataclass, field

import numpy as np

import bothworlds as bw
from bothworlds.policies.base import Policy, PolicyState, Rule


@dataclass(frozen=True)
class ScriptedPolicy(Policy):
    """Cycles through the listed arms, and records every arm's loss and the observed one."""

    script: tuple = (0,)
    rows: list = field(default_factory=list)
    observed: list = field(default_factory=list)

    name = "scripted"
    full_information = True

    def rule(self):
        def select_scripted_arm(state):
            arm = self.script[len(self.rows) % len(self.script)]
            state.distribution = np.arange(state.arms) == arm

        def record_round(state, arm, loss, probability):
            self.rows.append(state.losses.copy())
            self.observed.append(loss)

        return Rule(PolicyState, select_scripted_arm, record_round)


def record_losses(environment, rounds, script=(0,), seed=0):
    """Return the losses in [0, 1], as rounds x arms."""
    policy = ScriptedPolicy(tuple(script))
    bw.simulate(policy, environment, rounds, runs=1, seed=seed)
    rows = np.array(policy.rows)
    assert rows[np.arange(rounds), np.resize(script, rounds)].tolist() == policy.observed
    return rows
