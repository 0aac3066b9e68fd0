"""Does module 23's own curve, with no prior from other devices, predict its threshold crossing?

Run `python tests/studies/module_23_prior.py`.
"""

import numpy as np
from scipy.optimize import least_squares

from rulbench.datasets import mosfet
from rulbench.papers.dissertation.reported_values import MODULE_23, MODULE_23_RUL


def predict_without_prior(unit, row):
    """Predict RUL from a least-squares fit of a (exp(b t) - 1) to the device's readings alone."""
    time, rise = unit.history.time[: row + 1], unit.history.sensors[: row + 1, -1]
    fit = least_squares(
        lambda p: p[0] / p[1] * np.expm1(p[1] * time) - rise,
        [1e-4, 1e-3],
        bounds=([0, 1e-6], [1, 0.1]),
        x_scale=[1e-4, 1e-3],
    )
    slope, rate = fit.x
    return np.log1p(mosfet.THRESHOLD_OHM * rate / slope) / rate - time[-1]


def main():
    unit = mosfet.load_threshold().by_id[MODULE_23]
    rows = np.flatnonzero(np.isin(unit.rul, MODULE_23_RUL))
    errors = np.array([predict_without_prior(unit, row) for row in rows]) - unit.rul[rows]
    print(f"MAE {np.abs(errors).mean():.1f}, errors {errors.round()}")


if __name__ == "__main__":
    main()
