import math

import pytest
import torch
from torch.testing import assert_close

from lightning_rerank.errors import InputError
from lightning_rerank.losses import (
    FirstLoss,
    LambdaLoss,
    ListMLELoss,
    Objective,
    OrdinalLoss,
    PairLoss,
    PairwiseLoss,
    Propensity,
    differences,
)


class ExponentialLoss(PairLoss):
    """A loss as a user would write it."""

    def pair_losses(self, scores, targets):
        return (-differences(scores)).exp()


def mean_score(scores, targets):
    return scores.mean()


def counted(scores):
    propensity = Propensity(scores.shape[-1], smoothing=1)
    propensity.observe(scores, torch.ones_like(scores, dtype=torch.bool))
    propensity.step()
    return propensity


@pytest.fixture
def copycat():
    """ω is 2 where the rank equals the position, and 1/2 elsewhere."""
    return counted(torch.tensor(3 * [[3.0, 2, 1]]))


def test_terms_come_back_weighted_and_named(targets_of):
    objective = Objective({"pairs": (10, PairwiseLoss()), "my.mean": (0.5, mean_score)})
    terms = objective(torch.full((1, 2), 3.0), targets_of([1, 0]))
    assert_close(terms, {"pairs": torch.tensor(10 * math.log(2)), "my.mean": torch.tensor(1.5)})


def test_a_uniform_propensity_makes_ips_equal_first(targets_of):
    rotations = torch.stack([torch.arange(5.0).roll(shift) for shift in range(5)])
    scores, targets = torch.randn(3, 5), targets_of([3, 1, 4, 0, 2], [0, 1, 0, 1], [0, 1])
    ips = Objective({"first": (1, FirstLoss())}, counted(rotations))
    assert_close(ips(scores, targets)["first"], FirstLoss()(scores, targets))


def test_ips_on_tied_labels_by_hand(copycat, targets_of):
    # Weights 4 and 1.6, and ranks 1 and 2.5 in both pairs: (4 ln 3 + 1.6 ln 5) / 3.5 / 2
    objective = Objective({"first": (1, FirstLoss())}, copycat)
    terms = objective(torch.tensor([[2.0, 1, 4]]).log(), targets_of([0, 1, 0]))
    assert terms["first"].item() == pytest.approx(0.995650, abs=1e-6)


@pytest.mark.parametrize(
    ("build", "factor"),
    [(FirstLoss, 4), (PairwiseLoss, 4), (LambdaLoss, 4), (ExponentialLoss, 4), (ListMLELoss, 1)],
)
def test_ips_weights_the_pair_losses_only(build, factor, copycat, targets_of):
    scores, targets = torch.randn(1, 2), targets_of([0, 1])
    terms = Objective({"loss": (1, build())}, copycat)(scores, targets)
    assert_close(terms["loss"], factor * build()(scores, targets))


def test_ips_leaves_the_ordinal_thresholds_alone(copycat, targets_of):
    # At equal scores of 0, the pair and the threshold each cost one margin: 4 · 1 + 1
    objective = Objective({"ordinal": (1, OrdinalLoss())}, copycat)
    assert objective(torch.zeros(1, 2), targets_of([0, 1]))["ordinal"] == 5


def test_thresholds_and_counts_travel_in_the_state_dict(copycat, targets_of):
    def build(propensity):
        objective = Objective({"mean": (1, mean_score), "ordinal": (1, OrdinalLoss())}, propensity)
        objective.prepare(targets_of([0, 1, 2]))
        return objective

    trained, resumed = build(copycat), build(Propensity(3, smoothing=1))
    (cuts,) = trained.parameters()
    with torch.no_grad():
        cuts += 5
    resumed.load_state_dict(trained.state_dict())

    assert resumed.losses[1].thresholds.tolist() == [4, 6]
    assert torch.equal(resumed.propensity.omega, copycat.omega)


def test_mixed_precision_does_not_round_the_losses(targets_of):
    objective = Objective({"lambda": (1, LambdaLoss())})
    scores, targets = torch.randn(1, 8), targets_of(range(8))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        terms = objective(scores, targets)
    assert torch.equal(terms["lambda"], LambdaLoss()(scores, targets))


@pytest.mark.parametrize(
    ("value", "found"), [(torch.zeros(2), r"shape \[2\]"), (0.5, "float"), (None, "NoneType")]
)
def test_a_loss_must_return_a_scalar_tensor(value, found, targets_of):
    objective = Objective({"mine": (1, lambda scores, targets: value)})
    with pytest.raises(InputError, match=f"'mine' must return a scalar tensor, not {found}"):
        objective(torch.zeros(1, 2), targets_of([1, 0]))


@pytest.mark.parametrize("term", [(-1, mean_score), ("ten", mean_score), (1, "first")])
def test_a_bad_term_is_named(term):
    with pytest.raises(InputError, match="'mine' must"):
        Objective({"mine": term})
