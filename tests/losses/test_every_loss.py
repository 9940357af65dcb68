"""What every loss promises, checked on each loss and variant."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest
import torch
from torch.testing import assert_close

from lightning_rerank import losses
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

# The worked example. Candidates a, b and c have:
#   labels          2, 0, 1         so the target ranks are 1, 3, 2
#   exp(score)      2, 1, 4         so the scores rank them 2, 3, 1
#   exp(teacher)    4, 1, 1
# For the pairs ab, ac and cb, softplus(s_j − s_i) is ln(3/2), ln 3 and ln(5/4).
LABELS = torch.tensor([[2.0, 0.0, 1.0]])
SCORES = torch.tensor([[2.0, 1.0, 4.0]]).log()
TEACHER = torch.tensor([[4.0, 1.0, 1.0]]).log()
BASE_2 = 1 / math.log(2)  # At this temperature, exp(label / temperature) is 4, 1, 2.


class Case(NamedTuple):
    build: Callable
    worked_value: float
    zero_without_order: bool = True


CASES = {
    # (ln(3/2) / 4 + ln 3 / 3 + ln(5/4) / 5) / 3
    "first": Case(FirstLoss, 0.170733),
    # (ln(3/2) + ln 3 + ln(5/4)) / 3
    "logistic": Case(PairwiseLoss, 0.575740),
    # A margin of ln 2 doubles each odds: (ln 2 + ln 5 + ln(3/2)) / 3
    "logistic_margin": Case(partial(PairwiseLoss, margin=math.log(2)), 0.902683),
    # ((1 − ln 2) + (1 + ln 2) + 0) / 3
    "hinge": Case(partial(PairwiseLoss, kind="hinge"), 0.666667),
    # Scaled labels 1, 0, 1/2 and sigmoids 2/3, 1/2, 4/5: (ln(3/2) + ln 2 + (ln(5/4) + ln 5)/2) / 3
    "bce": Case(PointwiseLoss, 0.671634, zero_without_order=False),
    # ((ln 2 − 1)² + 0 + (ln 4 − 1/2)²) / 3
    "mse": Case(partial(PointwiseLoss, kind="mse"), 0.293225, zero_without_order=False),
    # The hinge's 2/3. With thresholds −1 and 1, a pays 0 and 2 − ln 2, b pays 2 and 0, and c pays
    # 0 and ln 4: 2/3 + (4 + ln 2) / 6
    "ordinal": Case(OrdinalLoss, 1.448858, zero_without_order=False),
    # 4/7 ln(7/2) + 1/7 ln 7 + 2/7 ln(7/4)
    "listnet": Case(partial(ListNetLoss, temperature=BASE_2), 1.153742),
    # That, and the second pick after a, b and c: 4/7 (1/3 ln 5 + 2/3 ln(5/4))
    # + 1/7 (2/3 ln 3 + 1/3 ln(3/2)) + 2/7 (4/5 ln(3/2) + 1/5 ln 3)
    "listnet_top2": Case(partial(ListNetLoss, top_k=2, temperature=BASE_2), 1.824701),
    # a from all three, then c from c and b: ln(7/2) + ln(5/4)
    "listmle": Case(ListMLELoss, 1.475907),
    # Discounts d = 1/log2(3), 1/2, 1, and the ideal DCG is 2 + d:
    # (2 (d − 1/2) ln(3/2) + (1 − d) ln 3 + 1/2 ln(5/4)) / (2 + d)
    "lambda": Case(LambdaLoss, 0.236879),
    # Discounts 0, 0, 1, and the ideal DCG is 2: (ln 3 + ln(5/4)) / 2
    "lambda_at_1": Case(partial(LambdaLoss, k=1), 0.660878),
    # a and c are each half of the recall, and ranks 1, 2, 3 reach shares 1, 0.8, 0:
    # 1/2 · 0.8 ln(3/2) + 1/2 · 1 ln(5/4)
    "lambda_recall": Case(partial(LambdaLoss, depths=[1, 2], shares=[1, 4]), 0.273758),
    # a's rank is 1 + 1/3 + 2/3 = 2 and c's is 1 + 1/3 + 1/5 = 23/15:
    # 1 − (2 / log2(3) + 1 / log2(38/15)) / (2 + d)
    "approx_ndcg": Case(ApproxNDCGLoss, 0.236942),
    # Halving the temperature squares the odds. The ranks are 2 and 1 + 1/5 + 1/17 = 107/85:
    # 1 − (2 / log2(3) + 1 / log2(192/85)) / (2 + d)
    "approx_ndcg_sharp": Case(partial(ApproxNDCGLoss, temperature=0.5), 0.197048),
    # 4/6 ln((4/6) / (2/7)) + 1/6 ln((1/6) / (1/7)) + 1/6 ln((1/6) / (4/7))
    "kl": Case(DistillLoss, 0.385200, zero_without_order=False),
    # The teacher becomes 2, 1, 1: 1/2 ln(7/4) + 1/4 ln(7/4) + 1/4 ln(7/16)
    "kl_soft": Case(partial(DistillLoss, temperature=2), 0.213042, zero_without_order=False),
    # s − t is −1, 0, 2 times ln 2: (1 + 9 + 4) (ln 2)² / 3
    "margin_mse": Case(partial(DistillLoss, kind="margin_mse"), 2.242114, zero_without_order=False),
}

# Full, tied in places, short, all tied, and a single candidate.
LENGTHS = torch.tensor([6, 6, 3, 4, 1])
MASK = torch.arange(6) < LENGTHS[:, None]
GRADED = torch.tensor(
    [
        [3.0, 0, 5, 1, 4, 2],
        [0, 2, 1, 0, 2, 0],
        [0, 1, 0, 0, 0, 0],
        [1, 1, 1, 1, 0, 0],
        [2, 0, 0, 0, 0, 0],
    ]
)
LABEL_KINDS = {
    "graded": GRADED,
    "binary": (GRADED > 0).float(),
    "negative": GRADED * 0.9 - 3.3,
    "clicks": GRADED**9,
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture(params=LABEL_KINDS)
def targets(request):
    return taught(LABEL_KINDS[request.param], MASK)


def taught(labels, mask):
    """Targets with a teacher that agrees with the labels."""
    return Targets(labels, mask, teacher_scores=labels)


def prepared(case, targets):
    loss = case.build()
    if hasattr(loss, "prepare"):
        loss.prepare(targets)
    return loss


def value_and_gradient(loss, scores, targets):
    scores = scores.clone().requires_grad_()
    value = loss(scores, targets)
    return value.detach(), torch.autograd.grad(value, scores)[0]


def test_the_cases_cover_every_loss():
    exported = {name for name in losses.__all__ if name.endswith("Loss")}
    covered = {type(case.build()).__name__ for case in CASES.values()}
    assert exported - covered == {"Loss", "ListLoss", "PairLoss"}


def test_value_worked_out_by_hand(case):
    targets = Targets(LABELS, torch.ones(1, 3, dtype=torch.bool), TEACHER)
    value = prepared(case, targets)(SCORES, targets)
    assert value.shape == ()
    assert value.item() == pytest.approx(case.worked_value, abs=2e-6)


@pytest.mark.parametrize("junk", [math.nan, math.inf, -math.inf, 1e30])
def test_what_the_padding_holds_changes_nothing(case, targets, junk):
    scores = torch.randn(MASK.shape)
    dirty = taught(targets.labels.where(MASK, junk), MASK)

    clean = value_and_gradient(prepared(case, targets), scores, targets)
    value, gradient = value_and_gradient(prepared(case, dirty), scores.where(MASK, junk), dirty)

    assert_close((value, gradient), clean, rtol=0, atol=0)
    assert not gradient[~MASK].any()


def test_a_batch_is_the_mean_of_its_unpadded_lists(case, targets):
    loss, scores = prepared(case, targets), torch.randn(MASK.shape)
    value, gradient = value_and_gradient(loss, scores, targets)

    total = 0
    for row, n in enumerate(LENGTHS):
        alone = taught(targets.labels[None, row, :n], MASK[None, row, :n])
        own_value, own_gradient = value_and_gradient(loss, scores[None, row, :n], alone)
        assert_close(gradient[row, :n], own_gradient[0] / len(LENGTHS))
        total += own_value
    assert_close(value, total / len(LENGTHS))


@pytest.mark.parametrize("levels", [1, 2, 1000], ids=["all_tied", "some_tied", "distinct"])
def test_input_order_does_not_matter(case, targets, levels):
    loss, scores = prepared(case, targets), torch.randint(levels, MASK.shape) / levels
    value, gradient = value_and_gradient(loss, scores, targets)

    for _ in range(3):
        order = (torch.rand(MASK.shape) + ~MASK).argsort()  # Padding stays on the right.
        shuffled = taught(targets.labels.gather(1, order), MASK)
        assert_close(
            value_and_gradient(loss, scores.gather(1, order), shuffled),
            (value, gradient.gather(1, order)),
        )


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].zero_without_order])
@pytest.mark.parametrize("labels", [[1], [0, 0, 0], [2, 2, 2], [-1, -1]], ids=str)
def test_a_list_with_no_order_gives_a_zero_in_the_graph(name, labels, targets_of):
    scores = torch.randn(1, len(labels))
    value, gradient = value_and_gradient(CASES[name].build(), scores, targets_of(labels))
    assert value == 0
    assert not gradient.any()


@pytest.mark.parametrize("scale", [1e4, 1e15])
def test_extreme_scores_stay_finite(case, targets, scale):
    scores = scale * torch.randn(MASK.shape)
    value, gradient = value_and_gradient(prepared(case, targets), scores, targets)
    assert value.isfinite()
    assert gradient.isfinite().all()


def test_equal_scores_still_push_the_best_above_the_worst(case, targets):
    _, gradient = value_and_gradient(prepared(case, targets), torch.zeros(MASK.shape), targets)
    best, worst = targets.labels[0].argmax(), targets.labels[0].argmin()
    assert gradient[0, best] < gradient[0, worst]


def test_runs_on_another_device_without_reading_values(case):
    # Tensors on the meta device hold no data, so .item() or a stray CPU tensor would raise.
    targets = taught(GRADED, MASK)
    loss = prepared(case, targets).to("meta")
    on_meta = Targets(*(each.to("meta") for each in vars(targets).values()))
    assert loss(torch.zeros(MASK.shape, device="meta"), on_meta).is_meta


def test_a_small_model_learns_to_rank(case):
    features = torch.randn(96, 6, 4)
    relevance = features @ torch.tensor([1.0, -1.0, 0.5, 0.0])
    labels, mask = relevance.round().clamp(0, 3), torch.ones(96, 6, dtype=torch.bool)
    train, held_out = taught(labels[:64], mask[:64]), taught(labels[64:], mask[64:])
    loss, model = prepared(case, train), torch.nn.Linear(4, 1)
    with torch.no_grad():
        model.weight.copy_(torch.tensor([0.0, 0.0, 0.0, 0.5]))  # Only the useless feature.

    def pairs_right():
        margins = losses.differences(model(features[64:]).squeeze(-1))
        return (margins[held_out.pairs] > 0).float().mean()

    assert pairs_right() < 0.65
    optimizer = torch.optim.Adam([*model.parameters(), *loss.parameters()], lr=0.05)
    for _ in range(60):
        optimizer.zero_grad()
        loss(model(features[:64]).squeeze(-1), train).backward()
        optimizer.step()
    assert pairs_right() > 0.95
