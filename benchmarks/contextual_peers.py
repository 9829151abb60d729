"""Vowpal Wabbit's contextual bandit, driven from mappings of raw features."""

import bisect
import itertools
import random
import re

try:
    import vowpalwabbit
except ImportError:
    vowpalwabbit = None


def escape_level(level):
    """Spaces, colons and bars are syntax in Vowpal Wabbit's text format."""
    return re.sub(r"[\s:|]", "_", level)


class VowpalWabbitPolicy:
    """One line for each arm; `-q UA` crosses the shared features with the arm's indicator."""

    def __init__(self, arm_count, options="", seed=0):
        self.model = vowpalwabbit.Workspace(f"--cb_explore_adf -q UA --quiet {options}")
        self.arm_lines = [f"|Action arm={arm}" for arm in range(arm_count)]
        self.generator = random.Random(seed)

    def play_round(self, context, rewards, cost_offset=0):
        """Choose an arm, learn the cost `cost_offset - reward`, and return the reward."""
        features = " ".join(
            [
                f"{name}={value}" if type(value) is str else f"{name}:{value}"
                for name, value in context.items()
            ]
        )
        lines = [f"shared |User {features}", *self.arm_lines]
        probabilities = self.model.predict(lines)
        offsets = list(itertools.accumulate(probabilities))
        arm = bisect.bisect(offsets, self.generator.random() * offsets[-1])
        lines[1 + arm] = f"0:{cost_offset - rewards[arm]}:{probabilities[arm]} {lines[1 + arm]}"
        self.model.learn(lines)
        return rewards[arm]
