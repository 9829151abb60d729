"""One K-armed policy in one environment."""

import numpy as np

from bothworlds.core.compilation import is_kernel
from bothworlds.core.random import RandomStream, derive_run_keys
from bothworlds.core.state import WIDTH, compile_for_python
from bothworlds.environments.base import Environment, Feedback, validate_environment
from bothworlds.policies.base import Policy
from bothworlds.policies.runner import MAX_SCANNED_ARMS, PolicyRunner, check_options
from bothworlds.simulation.delays import compute_ring_length, create_queue
from bothworlds.simulation.jobs import STOP, Plan, TaskResult
from bothworlds.simulation.loop import Block, play_block
from bothworlds.simulation.regret import RegretState

# With few runs, most lanes would be idle. With many arms, a single run vectorises well over the
# arms, and a block of runs exceeds the processor cache.
MIN_VECTORISED_RUNS = 4
MAX_VECTORISED_ARMS = MAX_SCANNED_ARMS
COLUMNS_PER_BLOCK = 40  # an upper estimate of the per-arm fields outside the policy's rings


class ArmJob:
    def __init__(self, policy: Policy, environment: Environment, plan: Plan) -> None:
        arm_count = len(validate_environment(environment).arms)
        check_options(policy, arm_count, plan.floor, plan.slate)
        self.policy, self.environment, self.plan = policy, environment, plan
        self.name, self.arms = str(policy), environment.arms
        rule = policy.rule()
        self.sampled = rule.sample is not None and plan.floor == 0 and plan.slate == 1
        kernels = rule.learn, rule.sample if self.sampled else rule.distribute
        self.releases_gil = all(map(is_kernel, kernels)) and environment.is_compiled()
        is_vectorised = (
            plan.runs >= min(MIN_VECTORISED_RUNS + arm_count // 8, WIDTH)
            and arm_count <= MAX_VECTORISED_ARMS
            and policy.vectorised
            and (self.sampled or rule.sample is None)
            and len(environment.feedback.delays) == 1  # lanes share their count of feedbacks
        )
        self.width = WIDTH if is_vectorised and self.releases_gil else 1

    def estimate_working_bytes(self) -> int:
        arms, plan, policy = len(self.arms), self.plan, self.policy
        stores_column = policy.needs_distribution or policy.full_information
        queue_length = compute_ring_length(self.environment.feedback, plan.rounds) * plan.slate
        words_per_run = COLUMNS_PER_BLOCK * arms + queue_length * (7 + arms * stores_column)
        ring_words = sum(ring.size for ring in policy.create_state(arms).list_buffers()[1:])
        return 8 * (self.width * (words_per_run + 2 * ring_words) + len(plan.checkpoints) * arms)

    def play_runs(self, runs: range, control_flags: np.ndarray) -> TaskResult:
        plan, block = self.plan, self._create_block(control_flags)
        play = compile_for_python(play_block, self.width, nogil=True)
        rows = np.empty((3, len(plan.checkpoints), self.width))
        totals = block.regret_state
        totals.regret, totals.dynamic_regret, totals.realised_regret = rows
        states, initial_state = block.list_linked_states(), block.take_snapshot()
        regrets = np.empty((plan.regret_type_count, len(runs), len(plan.checkpoints)))
        padded = runs.start + np.arange(-(-len(runs) // self.width) * self.width)
        keys = {stream: derive_run_keys(plan.seed, padded, stream) for stream in RandomStream}
        for first in range(0, len(runs), self.width):
            lanes = slice(first, first + self.width)
            block.runner.key = keys[RandomStream.CHOICES][lanes]
            block.runner.policy.key = keys[RandomStream.POLICY][lanes]
            block.environment.key = keys[RandomStream.ENVIRONMENT][lanes]
            if block.delayed:
                block.queue.key = keys[RandomStream.DELAYS][first]
            totals.is_counted = padded[lanes] < runs.stop
            play(block.address)
            for state in states:
                if state.failure:
                    raise state.failure
            if control_flags[STOP]:
                break
            self._validate_block(block)
            regrets[:, lanes] = rows[: len(regrets)].swapaxes(1, 2)[:, : len(runs) - first]
            block.restore_snapshot(initial_state)
        regrets *= self.environment.scale.span
        return TaskResult(regrets, totals.plays)

    def _validate_block(self, block: Block) -> None:
        if block.environment.failed:
            invalid_value = np.extract(block.invalid_value != 0, block.invalid_value)[0]
            raise ValueError(
                f"{self.environment!r} gave a loss or mean of {invalid_value:g} in round "
                f"{block.environment.round - 1:,} (counting from 0); both must be within [0, 1]"
            )
        if not (self.sampled or block.runner.has_distribution()):
            raise ValueError(
                f"{self.name} gave probabilities that are negative, NaN or do not sum to "
                f"{self.plan.slate}; run bothworlds.check_policy for details"
            )

    def _create_block(self, control_flags: np.ndarray) -> Block:
        policy, environment, plan, width = self.policy, self.environment, self.plan, self.width
        shape = len(self.arms), width
        block, runner = Block(*shape), PolicyRunner(*shape)
        is_delayed = environment.feedback != Feedback()
        all_outcomes = policy.full_information or plan.realised
        runner.load_policy(policy, plan.floor, plan.slate, late=is_delayed, sampled=self.sampled)
        block.runner, block.regret_state = runner, RegretState(*shape)
        block.regret_state.plays = np.zeros((len(plan.checkpoints), len(self.arms)))
        block.checkpoints, block.control_flags = plan.checkpoints, control_flags
        block.delayed, block.sampled = is_delayed, self.sampled
        block.needs_distribution, block.needs_all_losses = policy.needs_distribution, all_outcomes
        block.checks_losses = not environment.is_built_in()
        block.environment = environment.create_state(width, plan.rounds, all_outcomes=all_outcomes)
        if is_delayed:
            block.queue = create_queue(runner, policy, environment.feedback, plan.rounds)
        return block
