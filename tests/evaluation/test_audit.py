import re
from functools import partial
from math import log2

import numpy as np
import pytest
from msgspec.structs import asdict
from scipy.stats import kendalltau, linregress

from lightning_rerank.errors import InputError
from lightning_rerank.evaluation import testset
from lightning_rerank.evaluation.audit.findings import analyse
from lightning_rerank.evaluation.audit.plan import plan_audit
from lightning_rerank.evaluation.metrics import judgements
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from lightning_rerank.settings.evaluation import EvaluationSettings
from tests import tiny
from tests.ranking.scorers import Recorded, by_position, erratic, method, oracle

SIZE = 6


def one_relevant(sizes):
    return [
        tiny.ranking(
            [candidate.text for candidate in ranking.candidates],
            [int(index == number % len(ranking)) for index in range(len(ranking))],
            qid=ranking.qid,
        )
        for number, ranking in enumerate(tiny.random_lists(sizes, words=(3, 8)))
    ]


@pytest.fixture(scope="module")
def plan():
    defaults = asdict(tiny.settings())

    def make(lists, ranker, **keys):
        test = testset.TestSet(lists, judgements(lists, None), "")
        return plan_audit(test, ranker, SIZE, EvaluationSettings(**defaults, **keys))

    return make


@pytest.fixture(scope="module")
def audit(plan):
    # Some lists are too short to take part, and in some the relevant passage lies below the rest.
    lists = one_relevant([3, 6, 9, 7] * 8)

    def run(score, scorer="first"):
        ranker = method(scorer=scorer)
        planned = plan(lists, ranker)
        rankings = planned.rank(ranker, planned.lists, score)
        return analyse(planned, rankings, judgements(lists, None)), planned, rankings

    return run


def curve(findings):
    return [each.mean for each in findings.by_position]


def test_a_scorer_that_follows_position_is_called_biased(audit):
    findings, *_ = audit(Recorded(by_position))
    assert (findings.queries, findings.size) == (24, SIZE)
    assert curve(findings) == pytest.approx([1 / log2(rank + 2) for rank in range(SIZE)])
    slope = linregress(range(SIZE), curve(findings)).slope
    assert findings.position_slope.mean == pytest.approx(slope)
    assert findings.position_to_rank == np.eye(SIZE).tolist()
    assert findings.effects["tau_with_input"].difference.mean == 1
    assert findings.effects["first_minus_last"].difference.mean == pytest.approx(1 - 1 / log2(7))
    assert findings.tau_between_shuffles.low < 0 < findings.tau_between_shuffles.high
    assert findings.by_order["original"] == findings.by_order["first_stage"]
    assert findings.verdict.startswith("Position bias")


def test_the_oracle_and_the_set_scorer_are_flat_at_different_heights(audit, base):
    blueprint = Blueprint.from_settings(tiny.settings("scorer=set", f"model.name={base}"))
    real = partial(score_lists, blueprint.for_inference("cpu", "32-true"))
    perfect, untrained = audit(Recorded(oracle))[0], audit(real, "set")[0]
    assert curve(perfect) == [1] * SIZE
    assert curve(untrained) == [curve(untrained)[0]] * SIZE
    assert untrained.by_position[0].high < 0.9
    for findings in (perfect, untrained):
        assert findings.verdict.startswith("No position bias")
        assert (findings.position_spread.mean, findings.tau_between_shuffles.mean) == (0, 1)
        assert not any(effect.significant for effect in findings.effects.values())


def test_a_scorer_that_loses_the_middle_is_found(audit):
    findings, *_ = audit(Recorded(lambda shown: [abs(n - 2.5) for n in range(len(shown))]))
    assert findings.effects["ends_minus_middle"].significant
    assert not findings.effects["first_minus_last"].significant
    assert "in the middle" in findings.verdict


def test_a_bias_among_the_irrelevant_alone_is_told_apart(audit):
    findings, *_ = audit(
        Recorded(lambda shown: np.add(np.multiply(shown.labels, 9), by_position(shown)).tolist())
    )
    assert curve(findings) == [1] * SIZE
    assert findings.verdict.startswith("Position bias in the ranks, with no clear effect")


def test_noise_is_not_called_bias_and_tau_is_scipys(audit):
    findings, planned, rankings = audit(Recorded(erratic))
    assert findings.verdict.startswith("No clear position bias")
    taus = [
        kendalltau(np.argsort(one.order), np.argsort(other.order)).statistic
        for own in rankings
        for number, one in enumerate(own[planned.shuffles])
        for other in own[planned.shuffles][:number]
    ]
    assert findings.tau_between_shuffles.mean == pytest.approx(np.mean(taus))


@pytest.mark.parametrize("schedule", ["single", "tournament", "pairwise"])
def test_it_announces_its_prompts_and_keeps_to_the_budget(plan, schedule):
    ranker, score = method(schedule, group=3), Recorded(erratic)
    lists = one_relevant([SIZE] * 100)
    planned = plan(lists, ranker, audit_budget=1000)
    planned.rank(ranker, planned.lists, score)
    announced = int(re.search(r"at most ([\d,]+)", planned.announcement)[1].replace(",", ""))
    used = len(score.prompts) + len(planned.embedded)
    assert 300 < used <= announced <= 1000
    assert schedule != "single" or used == announced

    needed = int(re.search(r"audit_budget=(\d+)", planned.announcement)[1])
    assert len(plan(lists, ranker, audit_budget=needed).lists) == 100
    assert len(plan(lists, ranker, audit_budget=needed - 1).lists) == 99


@pytest.mark.parametrize(
    ("keys", "message"), [({"audit_budget": 5}, "too small"), ({"audit_size": 7}, "7 candidates")]
)
def test_an_audit_that_cannot_run_is_refused(plan, keys, message):
    with pytest.raises(InputError, match=message):
        plan(one_relevant([SIZE] * 4), method(), **keys)


def test_a_judged_query_without_candidates_is_left_out_and_a_small_sample_is_named():
    lists, ranker = [*one_relevant([SIZE] * 2), tiny.ranking([], qid="none")], method()
    test = testset.TestSet(lists, judgements(lists, None) | {"none": {"d0": 1}}, "")
    planned = plan_audit(test, ranker, SIZE, EvaluationSettings(**asdict(tiny.settings())))
    rankings = planned.rank(ranker, planned.lists, Recorded(by_position))
    verdict = analyse(planned, rankings, test.qrels).verdict
    assert verdict.startswith("No clear position bias in 2 lists,")
