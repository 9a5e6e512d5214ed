"""One tree for each term of sin(x1) + sin(x2). Pass a file name to draw the residuals."""

import sys

import numpy as np

from fastgbdt import GBDTRegressor

grid = np.linspace(0, 2 * np.pi, 40)
x1, x2 = (axis.reshape(-1, 1) for axis in np.meshgrid(grid, grid))
y = (np.sin(x1) + np.sin(x2)).ravel()

deep_tree = GBDTRegressor(
    n_estimators=1, learning_rate=1.0, max_depth=None, max_leaf_nodes=None, min_samples_leaf=1
)
after_first = y - deep_tree.fit(x1, y).predict(x1)
after_second = after_first - deep_tree.fit(x2, after_first).predict(x2)
steps = {
    "sin(x1) + sin(x2)": y,
    "Left by a tree on x1": after_first,
    "Then by a tree on x2": after_second,
}
for title, values in steps.items():
    print(f"{title}: at most {np.abs(values).max():.3f}")

if len(sys.argv) > 1:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 3, figsize=(8, 2.6), sharey=True, layout="constrained")
    for panel, (title, values) in zip(panels, steps.items(), strict=True):
        image = panel.pcolormesh(grid, grid, values.reshape(40, 40), cmap="RdBu_r", vmin=-2, vmax=2)
        panel.set(title=title, xlabel="x1")
    panels[0].set_ylabel("x2")
    figure.colorbar(image)
    figure.savefig(sys.argv[1], dpi=80)
