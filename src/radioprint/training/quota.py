"""How many windows a training can use, so that no more are cleaned and stored."""

from radioprint.dataset.thinning import Quota
from radioprint.training.methods import Method, Settings
from radioprint.training.settings import Budget, make_recipe

AUTO_WINDOWS = 4096  # of each device
_FOR_SCORER = 1 << 16  # to fit and calibrate a network's scorer, however short its training


def quota_for(kind: str, method: Method, settings: Settings, budget: Budget) -> Quota:
    """A network with a cap on updates gets twice what they can draw, which leaves room for validation."""
    if method.scorer is None:
        return Quota(each=AUTO_WINDOWS)
    recipe = make_recipe(kind, method, settings, budget)
    return Quota(total=max(_FOR_SCORER, 2 * recipe.steps * recipe.batch_size)) if recipe.steps else Quota()
