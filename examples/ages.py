"""Two trees of two leaves fit four ages exactly. Pass a file name to draw the steps."""

import sys

import numpy as np

from fastgbdt import GBDTRegressor

people = {
    "shops_often": [False, False, True, True],
    "answers_questions": [False, True, False, True],
}
ages = np.array([14, 16, 24, 26])

model = GBDTRegressor(
    n_estimators=2, learning_rate=1.0, max_leaf_nodes=2, min_samples_leaf=1, init="zero"
).fit(people, ages)
first, both = model.staged_predict(people)
print("first tree: ", first)
print("second tree:", both - first)
print("their sum:  ", both)

if len(sys.argv) > 1:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 3, figsize=(8, 2.4), sharey=True, layout="constrained")
    steps = {"First tree": first, "+ second tree": both - first, "= the ages": both}
    for panel, (title, values) in zip(panels, steps.items(), strict=True):
        panel.bar_label(panel.bar(list("ABCD"), values), fmt="%g")
        panel.axhline(0, color="black", linewidth=0.8)
        panel.set(title=title, xlabel="person", ylim=(-5, 30))
    panels[0].set_ylabel("years")
    figure.savefig(sys.argv[1], dpi=80)
