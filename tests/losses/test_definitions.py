"""What is particular to each loss."""

import math
from itertools import permutations

import pytest
import torch
from torch.testing import assert_close

from lightning_rerank.errors import InputError
from lightning_rerank.losses import (
    ApproxNDCGLoss,
    DistillLoss,
    FirstLoss,
    LambdaLoss,
    ListMLELoss,
    ListNetLoss,
    OrdinalLoss,
    PairwiseLoss,
    PointwiseLoss,
    Targets,
)


def plackett_luce(values, prefix):
    """The chance that `prefix` fills the first places."""
    weights, chance = dict(enumerate(math.exp(value) for value in values)), 1.0
    for pick in prefix:
        chance *= weights[pick] / sum(weights.values())
        del weights[pick]
    return chance


def test_tied_labels_share_their_mean_rank(targets_of):
    targets = targets_of([0, 2, 0, 2, 1, 0], [-1, -2])
    assert targets.ranks[0].tolist() == [5, 1.5, 5, 1.5, 3, 5]
    assert targets.ranks[1, :2].tolist() == [1, 2]


def test_first_on_twenty_equal_scores(targets_of):
    value = FirstLoss()(torch.zeros(1, 20), targets_of(range(20)))
    assert 10 * value.item() == pytest.approx(0.4107, abs=5e-5)


def test_first_with_tied_labels(targets_of):
    # Two pairs, both with ranks 1 and 2.5: (ln(3/2) + ln 3) / 3.5 / 2
    value = FirstLoss()(torch.tensor([[2.0, 1, 4]]).log(), targets_of([1, 0, 0]))
    assert value.item() == pytest.approx(0.214868, abs=1e-6)


@pytest.mark.parametrize("top_k", [1, 2, 3, 4, 5, 50])
def test_listnet_equals_the_sum_over_all_prefixes(top_k, targets_of):
    labels, scores = [1, 0, 2, 0, 1], torch.randn(1, 5)
    expected = -sum(
        plackett_luce([label / 0.7 for label in labels], prefix)
        * math.log(plackett_luce(scores[0].tolist(), prefix))
        for prefix in permutations(range(5), min(top_k, 5))
    )
    value = ListNetLoss(top_k=top_k, temperature=0.7)(scores, targets_of(labels))
    assert value.item() == pytest.approx(expected, rel=1e-5)


def test_listnet_aims_at_the_one_positive_by_default(targets_of):
    scores = torch.zeros(1, 10, requires_grad=True)
    ListNetLoss()(scores, targets_of([1] + 9 * [0])).backward()
    # The gradient is softmax(s) − target, and the target is e^5 / (e^5 + 9).
    assert 0.1 - scores.grad[0, 0].item() == pytest.approx(0.9428, abs=1e-4)


def test_listnet_refuses_too_many_prefixes(targets_of):
    with pytest.raises(InputError, match="top_k=5 on lists of 20"):
        ListNetLoss(top_k=5)(torch.zeros(1, 20), targets_of(range(20)))


def test_listmle_is_the_likelihood_of_a_strict_order(targets_of):
    scores = torch.randn(1, 5)
    value = ListMLELoss()(scores, targets_of([1, 4, 0, 3, 2]))
    assert (-value).exp().item() == pytest.approx(
        plackett_luce(scores[0].tolist(), [1, 3, 4, 0, 2]), rel=1e-5
    )


def test_listmle_does_not_set_tied_candidates_against_each_other(targets_of):
    # Each positive meets only the negative: ln(3/2) + ln(5/4)
    value = ListMLELoss()(torch.tensor([[2.0, 1, 4]]).log(), targets_of([1, 0, 1]))
    assert value.item() == pytest.approx(0.628609, abs=1e-6)


@pytest.mark.parametrize("settings", [{"k": 3}, {"depths": [1, 3], "shares": [0.2, 0.8]}], ids=str)
def test_lambda_averages_over_the_ways_to_break_tied_scores(settings, targets_of):
    loss, targets = LambdaLoss(**settings), targets_of([2, 0, 1, 0, 3])
    scores = torch.tensor([[0.0, 0, 1, 0, 1]])
    nudges = 1e-6 * torch.tensor(list(permutations(range(5))))
    broken = torch.stack([loss(scores + nudge, targets) for nudge in nudges])
    assert broken.std() > 0.01
    assert_close(loss(scores, targets), broken.mean())


def test_lambda_recall_needs_a_list_with_both_kinds(targets_of):
    targets = targets_of([0.1, 0.9], [1, 2, 3])
    LambdaLoss(depths=[1], shares=[1], relevant_from=0.5).prepare(targets)
    with pytest.raises(InputError, match="relevant_from=1"):
        LambdaLoss(depths=[1], shares=[1]).prepare(targets)


@pytest.mark.parametrize("labels", [[2, 0, 1], [-3, -5, -4], [2e30, 0, 1e30]], ids=str)
def test_approx_ndcg_becomes_ndcg_as_the_scores_part(labels, targets_of):
    # Gains 1, 2, 0 at ranks 1, 2, 3: (1 + 2 / log2(3)) / (2 + 1 / log2(3))
    value = ApproxNDCGLoss()(torch.tensor([[0.0, -50, 50]]), targets_of(labels))
    assert 1 - value.item() == pytest.approx(0.859719, abs=1e-6)


def test_pointwise_scales_by_the_training_set_and_clamps_beyond_it(targets_of):
    loss = PointwiseLoss(kind="mse")
    loss.prepare(targets_of([10, 12, 14], [18]))
    assert loss(torch.tensor([[0, 0.25, 1, 1]]), targets_of([3, 12, 18, 99])) == 0


def test_ordinal_starts_with_room_for_each_grade(targets_of):
    loss, targets = OrdinalLoss(margin=0.5, center=20), targets_of([7, 1, 3, 2], [3])
    loss.prepare(targets)
    assert loss.grades == [1, 2, 3, 7]
    assert loss.thresholds.tolist() == [19, 20, 21]
    assert loss(torch.tensor([[21.5, 18.5, 20.5, 19.5], [20.5, 0, 0, 0]]), targets) == 0


def test_ordinal_thresholds_learn_to_grade_fixed_scores(targets_of):
    loss, targets = OrdinalLoss(), targets_of([0.5, -1, 4, 0.5])
    scores = torch.tensor([[6.0, 3, 9, 6.5]])
    loss.prepare(targets)
    optimizer = torch.optim.SGD(loss.parameters(), lr=1.0)
    for _ in range(60):
        optimizer.zero_grad()
        loss(scores, targets).backward()
        optimizer.step()
    assert [loss.grades[(loss.thresholds < s).sum()] for s in scores[0]] == [0.5, -1, 4, 0.5]


def test_ordinal_thresholds_stay_ordered_when_an_update_crosses_them(targets_of):
    loss = OrdinalLoss()
    loss.prepare(targets_of([0, 1, 2]))
    (3 * loss.thresholds[1]).backward()
    torch.optim.SGD(loss.parameters(), lr=1.0).step()
    assert loss.thresholds.tolist() == [-2, -1]


def test_ordinal_refuses_too_many_grades(targets_of):
    OrdinalLoss().prepare(targets_of(range(16)))
    with pytest.raises(InputError, match=r"at most 16 grades.* 17 different labels; round"):
        OrdinalLoss().prepare(targets_of(range(17)))


@pytest.mark.parametrize("build", [OrdinalLoss, PointwiseLoss])
def test_one_label_is_too_few(build, targets_of):
    with pytest.raises(InputError, match="two different labels"):
        build().prepare(targets_of([1, 1], [1]))


@pytest.mark.parametrize("kind", ["kl", "margin_mse"])
def test_distill_is_content_with_the_teacher_plus_a_constant(kind):
    teacher = torch.randn(2, 5)
    targets = Targets(-teacher, torch.ones(2, 5, dtype=torch.bool), teacher)
    assert DistillLoss(kind=kind)(teacher + 20, targets).item() == pytest.approx(0, abs=1e-6)


def test_distill_needs_every_teacher_score(targets_of):
    untaught = targets_of([1, 0])
    with pytest.raises(InputError, match="teacher_score"):
        DistillLoss()(torch.zeros(1, 2), untaught)
    with pytest.raises(InputError, match="teacher_score"):
        DistillLoss().prepare(untaught)
    with pytest.raises(InputError, match=r"teacher_score.* lacks 1"):
        DistillLoss().prepare(
            Targets(untaught.labels, untaught.mask, torch.tensor([[1, math.nan]]))
        )


@pytest.mark.parametrize(
    ("build", "settings", "named"),
    [
        (ApproxNDCGLoss, {"temperature": 0}, "temperature"),
        (DistillLoss, {"kind": "mse"}, "kind"),
        (DistillLoss, {"temperature": math.inf}, "temperature"),
        (LambdaLoss, {"k": 0}, "k"),
        (LambdaLoss, {"depths": [5]}, "shares"),
        (LambdaLoss, {"shares": [1]}, "depths"),
        (LambdaLoss, {"depths": 5, "shares": 1}, "depths"),
        (LambdaLoss, {"depths": [0], "shares": [1]}, "each of depths"),
        (LambdaLoss, {"depths": [5], "shares": [-1]}, "each of shares"),
        (LambdaLoss, {"depths": [1, 5], "shares": [1]}, "depths and shares"),
        (LambdaLoss, {"relevant_from": None}, "relevant_from"),
        (ListNetLoss, {"top_k": 1.5}, "top_k"),
        (ListNetLoss, {"top_k": True}, "top_k"),
        (ListNetLoss, {"temperature": "low"}, "temperature"),
        (OrdinalLoss, {"margin": 0}, "margin"),
        (OrdinalLoss, {"center": math.nan}, "center"),
        (PairwiseLoss, {"kind": "ranknet"}, "kind"),
        (PairwiseLoss, {"margin": -1}, "margin"),
        (PointwiseLoss, {"kind": "l1"}, "kind"),
    ],
)
def test_a_bad_argument_is_named(build, settings, named):
    with pytest.raises(InputError, match=f"^{named} must"):
        build(**settings)
