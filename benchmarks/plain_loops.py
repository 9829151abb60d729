"""Optimised Numba loops that play one run at a time: the baseline for SIMD lanes.

They allocate nothing in a round, inline their generator, warm-start their solvers, and may use
fast maths. Each returns the mean regret over `runs` on Bernoulli losses.
"""

import math

import numba
import numpy as np

compiled = numba.njit(fastmath=True, error_model="numpy")
inlined = numba.njit(fastmath=True, error_model="numpy", inline="always")


@inlined
def draw_uniform(seed):
    seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return seed, np.int64(seed >> np.uint64(11)) * 2.0**-53


@inlined
def play_arm(weights, mass, means, seed):
    seed, point = draw_uniform(seed)
    arm, reached, point = 0, 0.0, point * mass
    for other in range(len(weights) - 1):
        reached += weights[other]
        arm += reached <= point
    seed, outcome_draw = draw_uniform(seed)
    return seed, arm, 1.0 * (outcome_draw < means[arm])


@compiled
def simulate_exp3(means, rounds, runs):
    arms, seed, total = len(means), np.uint64(1), 0.0
    scale = math.log(arms) / arms
    for _ in range(runs):
        estimates, weights = np.zeros(arms), np.empty(arms)
        for t in range(1, rounds + 1):
            rate, min_estimate, mass = math.sqrt(scale / t), estimates[0], 0.0
            for i in range(1, arms):
                min_estimate = min(min_estimate, estimates[i])
            for i in range(arms):
                weights[i] = math.exp(rate * (min_estimate - estimates[i]))
                mass += weights[i]
            seed, arm, loss = play_arm(weights, mass, means, seed)
            estimates[arm] += loss * mass / weights[arm]
            total += means[arm]
    return total / runs - rounds * means.min()


@compiled
def simulate_tsallis_inf(means, rounds, runs):
    arms, seed, total = len(means), np.uint64(1), 0.0
    for _ in range(runs):
        estimates, p, offset = np.zeros(arms), np.empty(arms), 0.0
        for t in range(1, rounds + 1):
            rate, min_estimate = 4 / math.sqrt(t), estimates[0]
            for i in range(1, arms):
                min_estimate = min(min_estimate, estimates[i])
            while True:
                offset, mass, slope = max(offset, 2 / rate), 0.0, 0.0
                for i in range(arms):
                    root = 2 / (rate * (estimates[i] - min_estimate + offset))
                    p[i] = root * root
                    mass += p[i]
                    slope += p[i] * root
                if abs(mass - 1) < 1e-8:
                    break
                offset += (mass - 1) / (rate * slope)
            seed, arm, loss = play_arm(p, 1.0, means, seed)
            for i in range(arms):
                estimates[i] += 0.5 * (p[i] >= rate * rate)
            estimates[arm] += (loss - 0.5 * (p[arm] >= rate * rate)) / p[arm]
            total += means[arm]
    return total / runs - rounds * means.min()


@compiled
def simulate_lb_inf_v(means, rounds, runs):
    arms, seed, total, gamma = len(means), np.uint64(1), 0.0, math.log(1e6)
    for _ in range(runs):
        estimates, plays, residual, weight = np.zeros((4, arms))
        m, beta, p = np.full(arms, 0.5), np.full(arms, 1.2), np.full(arms, 1 / arms)
        for _ in range(rounds):
            is_active = True
            while is_active:
                numerator, denominator, is_active = 1.0, 0.0, False
                for i in range(arms):
                    x = p[i]
                    slope = 1 - 1 / x - gamma * math.log(1 - x)
                    residual[i] = estimates[i] + m[i] + beta[i] * slope
                    weight[i] = x * x * (1 - x) / (beta[i] * (1 - x + gamma * x * x))
                    numerator += weight[i] * residual[i] - x
                    denominator += weight[i]
                for i in range(arms):
                    step = weight[i] * (numerator / denominator - residual[i])
                    is_active |= abs(step) > 1e-4 * min(p[i], 1 - p[i])
                    p[i] += min(max(step, -0.7 * p[i]), 0.7 * (1 - p[i]))
            seed, arm, loss = play_arm(p, 1.0, means, seed)
            error, x = loss - m[arm], p[arm]
            for i in range(arms):
                estimates[i] += m[i]
            estimates[arm] += error / x
            alpha = error * error * min(1.0, 2 * (1 - x) / (x * x * gamma))
            beta[arm] = math.sqrt(beta[arm] ** 2 + alpha / gamma)
            plays[arm] += 1
            m[arm] += error / (1 + plays[arm])
            total += means[arm]
    return total / runs - rounds * means.min()


LOOPS = {"lb-inf-v": simulate_lb_inf_v, "tsallis-inf": simulate_tsallis_inf, "exp3": simulate_exp3}
