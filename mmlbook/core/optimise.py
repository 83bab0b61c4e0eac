"""L-BFGS over arrays of any shape."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from ..inputs.warning import warn
from ..kernels.types import Array, Objective


def lbfgs(
    objective: Objective,
    start: Array,
    *,
    max_iter: int,
    tol: float = 1e-7,
    non_negative: bool = False,
    progress: str | None = None,
) -> tuple[Array, Array]:
    """Minimise `objective`; return the result, and the loss at the start and after each step.

    It stops once a step lowers the loss by less than `tol` times the larger of the loss and 1.
    `progress` is the title of a progress bar.
    """
    history: list[float] = []

    def flat(x: Array) -> tuple[float, Array]:
        loss, gradient = objective(x.reshape(start.shape))
        if not history:
            history.append(loss)
        return loss, gradient.ravel()

    def record(intermediate_result: Any) -> None:
        history.append(intermediate_result.fun)
        if bar is not None:
            bar.update()

    with tqdm(total=max_iter, desc=progress) if progress else nullcontext() as bar:
        result = minimize(
            flat,
            start.ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, None)] * start.size if non_negative else None,
            callback=record,
            options={"maxiter": max_iter, "ftol": tol, "gtol": 1e-9},
        )
    return result.x.reshape(start.shape), np.array(history, float)


def add_penalty(loss: float, gradient: Array, weight: float, A: Array) -> tuple[float, Array]:
    """Add ``weight |A|^2`` to a loss and its gradient. `A` is the parameter, less any constant."""
    return loss + weight * np.vdot(A, A), gradient + 2 * weight * A


def warn_if_cut_short(name: str, history: Array | list[float], max_iter: int) -> None:
    """Warn if `max_iter`, and not the tolerance, ended the fit that has this `history`."""
    if len(history) > max_iter:
        message = f"{name} stopped at max_iter={max_iter} before it converged. Raise max_iter."
        warn(message, ConvergenceWarning)
