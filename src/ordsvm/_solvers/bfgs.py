"""The BFGS method, for losses whose Hessian is known roughly, or at one point only."""

from collections.abc import Callable, Generator

import numpy as np

from ordsvm._records import Floats

# A minimiser yields models, is sent each one's loss and gradient, and returns the least loss and
# its model. It is a generator so that several can share each pass over the rows.
Minimiser = Generator[Floats, tuple[float, Floats], tuple[float, Floats] | None]


def bfgs(
    model: Floats, inverse: Floats, tol: float, best: float = np.inf, most_steps: int | None = None
) -> Minimiser:
    """Minimise by BFGS, starting from an approximate inverse Hessian.

    A loss far above the `best` needs fewer digits. The result is None if the start is impossible.
    If the search does not converge it is None too, or with `most_steps` the last point.
    """
    loss, gradient = yield model
    if not np.isfinite(loss):
        return None
    for _ in range(most_steps or 200):
        step = -inverse @ gradient
        gain = -float(gradient @ step) / 2
        if gain < tol * max(1, loss - best):
            return loss - gain, model

        # Halve the step until the loss does not rise.
        for _ in range(40):
            new_loss, new_gradient = yield model + step
            if new_loss <= loss * (1 + 1e-15) and np.isfinite(new_gradient).all():
                break
            step /= 2
        else:
            break

        # Update the inverse Hessian, if the step showed positive curvature.
        change = new_gradient - gradient
        curvature = step @ change
        if curvature > 0:
            image = inverse @ change
            half = np.outer((1 + change @ image / curvature) / 2 * step - image, step / curvature)
            inverse = inverse + half + half.T
        model, loss, gradient = model + step, new_loss, new_gradient
    return (loss, model) if most_steps and np.isfinite(loss) else None


def run_alone(
    minimiser: Minimiser, objective: Callable[[Floats], tuple[float, Floats]]
) -> tuple[float, Floats] | None:
    """Run one minimiser to its end. The `objective` returns a model's loss and gradient."""
    try:
        model = next(minimiser)
        while True:
            model = minimiser.send(objective(model))
    except StopIteration as end:
        minimum: tuple[float, Floats] | None = end.value
        return minimum
