"""Draw the default policy's figure: python docs/draw_overview.py"""

from pathlib import Path

from matplotlib import pyplot

import bothworlds as bw

POLICIES = {name: name for name in ("recommended", "lb-inf-v", "thompson", "tsallis-inf", "exp3")}
PANELS = {
    "rare-clicks": ("regret", "Stationary: 2% clicks against nine at 1%"),
    "experiment-3": ("regret", "One arm leads by 0.1 while all means jump"),
    "switching": ("dynamic_regret", "The best arm changes every 10,000 rounds"),
}

figure, panels = pyplot.subplots(1, 3, figsize=(13, 3.3), layout="constrained")
for axes, (name, (measure, title)) in zip(panels, PANELS.items(), strict=True):
    bw.simulate(POLICIES, bw.scenario(name), 100_000, 64).plot(axes, kind=measure, title=title)
figure.savefig(Path(__file__).parent / "figures" / "overview.png", dpi=100)
