"""L-BFGS for a linear model along a path of ridge penalties.

SciPy's would learn the curvature of the loss again at each penalty. Here it is kept, which saves a third to
a half of the products with the data. See Nocedal and Wright, "Numerical Optimization" (2006), section 7.2.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from cohortkg.tasks.task import Scores

__all__ = ["Floats", "ridge_path"]

Floats = NDArray[np.float32]

_MEMORY, _MOST_STEPS, _MOST_HALVINGS = 20, 200, 30
# A search ends when a step promises less than this share of the loss at the start of the path.
_TOLERANCE = 5e-6


def ridge_path(
    objective: Callable[[Scores], tuple[float, Scores]],
    forward: Callable[[Floats], Scores],
    backward: Callable[[Scores], Floats],
    point: Floats,
    curvatures: Floats,
    ridges: Iterable[Floats],
) -> Iterator[Floats]:
    """For each ridge, the `w` that minimises `objective(forward(w)) + sum(ridge * w^2) / 2`.

    Args:
        objective: Gives a convex loss, and its gradient with respect to the raw scores.
        forward, backward: A linear map from a point to raw scores, and its transpose.
        point: Where the first search starts. Each other starts from the solution before it.
        curvatures: An estimate of the diagonal of the loss's Hessian with respect to the point.
    """
    scores = forward(point).astype(float)
    loss, by_score = objective(scores)
    gradient, tolerance = backward(by_score), _TOLERANCE * max(abs(loss), 1)
    former_ridge = np.zeros_like(curvatures)
    # Each recent step, with the change that it made to the gradient of the penalised loss.
    history = deque[tuple[Floats, Floats]](maxlen=_MEMORY)
    for ridge in ridges:
        for step, change in history:
            change += (ridge - former_ridge) * step
        former_ridge = ridge
        for _ in range(_MOST_STEPS):
            slope = gradient + ridge * point
            step = -_divided_by_hessian(slope, history, curvatures + ridge)
            if not (gain := -np.vdot(slope, step)) > tolerance:
                break
            moved = forward(step)
            for _ in range(_MOST_HALVINGS):
                tried, by_score = objective(scores + moved)
                if tried - loss + np.vdot(ridge * step, point + step / 2) <= -1e-4 * gain:
                    break
                step /= 2
                moved, gain = moved / 2, gain / 2
            else:
                # Rounding hides whatever is left to gain.
                break
            former, gradient = gradient, backward(by_score)
            point, scores, loss = point + step, scores + moved, tried
            history.append((step, gradient - former + ridge * step))
        yield point


def _divided_by_hessian(slope: Floats, history: Iterable[tuple[Floats, Floats]], diagonal: Floats) -> Floats:
    """The two-loop recursion, from a multiple of `diagonal`."""
    pairs = [(step, change, bend) for step, change in history if (bend := np.vdot(step, change)) > 0]
    result, shares = slope.copy(), []
    for step, change, bend in reversed(pairs):
        shares.append(np.vdot(step, result) / bend)
        result -= shares[-1] * change
    result /= diagonal
    if pairs:
        _, change, bend = pairs[-1]
        result *= bend / np.vdot(change, change / diagonal)
    for (step, change, bend), share in zip(pairs, reversed(shares), strict=True):
        result += (share - np.vdot(change, result) / bend) * step
    return result
