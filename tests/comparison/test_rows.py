from itertools import product, takewhile

import pytest
from scipy.stats import ttest_rel

from lightning_rerank.errors import InputError

HIGH, HIGHER = [0.6, 0.7, 0.8, 0.5], [0.9, 0.8, 0.95, 0.85]


def keys_of(rows):
    return [dict(takewhile(lambda item: item[0] != "runs", row.items())) for row in rows]


def numbers(row, *columns):
    return [float(row[column]) for column in columns]


def test_a_sweep_has_a_row_for_each_choice_with_the_spread_over_seeds(run, compare):
    for loss, augmentation, seed in product(["listnet", "first_ips"], ["none", "shuffle"], [1, 2]):
        groups = f"augmentation={augmentation}", f"loss={loss}"
        name, shuffled = f"sweep/{','.join(groups)},seed={seed}", [seed / 10] * 4
        run(name, *groups, keys={"seed": seed}, reranked_shuffled=shuffled)
    rows, warnings = compare("sweep")
    assert keys_of(rows) == [
        {"augmentation": augmentation, "loss": loss}
        for augmentation, loss in product(["none", "shuffle"], ["first_ips", "listnet"])
    ]
    columns = "runs", "first_stage", "original", "shuffled", "shuffled_std", "training_seconds"
    assert numbers(rows[3], *columns) == pytest.approx([2, 0.25, 0.5, 0.15, 0.005**0.5, 75])
    assert warnings == ""


def test_by_names_and_orders_the_rows_and_never_merges_them(run, compare):
    run("a", "loss=first", keys={"optim.lr": 0.2, "depth": 5}, scores=HIGH)
    run("b", "loss=listnet", keys={"optim.lr": 0.1, "depth": 5}, scores=HIGHER)
    run("c", "loss=listnet", keys={"optim.lr": 0.2, "depth": 7})
    rows, _ = compare(".", "--by", "optim.lr, loss")
    assert [tuple(keys.values()) for keys in keys_of(rows)] == [
        ("0.1", "listnet"),
        ("0.2", "first"),
        ("0.2", "listnet"),
    ]
    assert numbers(rows[1], "original", "original_difference") == pytest.approx([0.65, -0.225])
    with pytest.raises(InputError, match="gives two rows one name"):
        compare(".", "--by", "loss")
    with pytest.raises(InputError, match=r"do not differ in 'lr', but in loss, depth, optim\.lr"):
        compare(".", "--by", "lr")


def test_by_refuses_to_leave_a_row_without_a_name(run, evaluation, compare):
    for loss in ("first", "listnet"):
        run(loss, f"loss={loss}")
        evaluation(f"{loss}/eval/test", HIGH)
    evaluation("elsewhere/test", HIGH)
    with pytest.raises(InputError, match=r"gives no name to eval\.folder=elsewhere"):
        compare(".", "--test", "test", "--by", "loss")


def test_seeds_that_each_build_on_a_job_of_their_own_seed_share_a_row(run, compare):
    for seed, reference in ((1, 1), (2, 2), (1, 12)):
        keys = {"seed": seed, "loss.ips.reference": f"sweep/seed-{reference}__x-1/model"}
        run(f"{seed}-{reference}", keys=keys)
    assert {row["loss.ips.reference"]: row["runs"] for row in compare(".")[0]} == {
        "sweep/seed-${seed}__x-1/model": "2",
        "sweep/seed-12__x-1/model": "1",
    }


@pytest.mark.parametrize("weight", [0.5, 0])
def test_a_key_overridden_beyond_its_choice_is_shown(run, compare, weight):
    run("a", "loss=first", keys={"loss.lm_weight": weight, "optim.lr": 0.1})
    run("b", "loss=listnet", keys={"optim.lr": 0.1})
    assert keys_of(compare(".")[0]) == [
        {"loss": "first", "loss.lm_weight": str(weight)},
        {"loss": "listnet", "loss.lm_weight": "0"},
    ]


def test_an_experiment_and_an_added_loss_are_choices_too(run, compare):
    run("a", "experiment=quickstart", "+loss@loss.plus.extra=pairwise")
    run("b")
    assert keys_of(compare(".")[0]) == [
        {"experiment": "null", "loss@loss.plus.extra": ""},
        {"experiment": "quickstart", "loss@loss.plus.extra": "pairwise"},
    ]


@pytest.mark.parametrize("lost", ["the comment", "the option"])
def test_without_known_choices_the_keys_themselves_are_shown(run, compare, lost):
    run("a", "loss=first")
    config = run("b", "loss=first_ips", choices=lost != "the comment") / "config.yaml"
    config.write_text(config.read_text().replace('"first_ips"', '"elsewhere"'))
    assert {row["loss.propensity"] for row in compare(".")[0]} == {"null", "online"}


def test_a_section_that_is_off_is_one_difference_and_numbers_sort_as_numbers(run, compare):
    run("a", keys={"model.lora": None, "depth": 100})
    run("b", keys={"depth": 20})
    assert keys_of(compare(".")[0]) == [
        {"depth": "20", "model.lora": ""},
        {"depth": "100", "model.lora": "null"},
    ]


def test_naming_and_placing_a_run_is_no_difference(run, compare):
    run("a")
    placed = {"name": "b", "output_dir": "b", "trainer.devices": 2, "checkpoint_every": 5}
    run("b", "logger=wandb", keys=placed | {"loss.lm_weight": 1})
    rows, warnings = compare(".", "a")
    assert (keys_of(rows), rows[0]["runs"]) == ([{}], "2")
    assert "a seed was run more than once" in warnings


def test_each_distinct_test_in_the_table_counts_once_in_the_correction(run, compare):
    run("a", keys={"depth": 1}, scores=HIGH)
    run("b", keys={"depth": 2}, scores=HIGHER, reranked_shuffled=HIGH)
    run("c", keys={"depth": 3}, scores=HIGH)
    (baseline, better, same), _ = compare(".")
    expected = ttest_rel(HIGHER, HIGH)
    columns = (f"original_{name}" for name in ("p_holm", "low", "high", "wins", "losses"))
    # b has two tests. Neither a nor c depends on the order, so c has one.
    assert numbers(better, *columns) == pytest.approx(
        [3 * expected.pvalue, *expected.confidence_interval(), 4, 0]
    )
    assert numbers(same, "shuffled_p_holm", "shuffled_ties") == [1, 4]
    assert (baseline["baseline"], baseline["original_p_holm"]) == ("1", "")


@pytest.mark.parametrize(
    ("wanted", "flags"),
    [("depth=2", "01"), ("optim.betas=[0.5,0.9], depth=2", "01"), ("./b/", "01"), ("none", "00")],
)
def test_choosing_the_baseline(run, compare, wanted, flags):
    run("a", keys={"depth": 1})
    run("b", keys={"depth": 2, "optim.betas": [0.5, 0.9]})
    assert "".join(row["baseline"] for row in compare(".", "--baseline", wanted)[0]) == flags


@pytest.mark.parametrize(("wanted", "count"), [("depth=3", 0), (".", 2)])
def test_a_baseline_that_is_not_one_row_lists_the_rows(run, compare, wanted, count):
    run("a", keys={"depth": 1})
    run("b", keys={"depth": 2})
    with pytest.raises(InputError, match=f"matches {count} rows.*\n  depth=1\n  depth=2"):
        compare(".", "--baseline", wanted)


@pytest.mark.parametrize("other", [{"qids": "wxyz"}, {"first_stage": HIGH}])
def test_other_queries_are_not_paired_even_under_the_same_qids(run, compare, other):
    run("a", keys={"depth": 1})
    run("b", keys={"depth": 2}, **other)
    rows, warnings = compare(".")
    assert rows[1]["original_p_holm"] == ""
    assert "depth=2: not comparable with depth=1" in warnings


def test_queries_held_out_by_seed_are_pooled_with_a_warning(run, compare):
    for (depth, scores), (seed, qids) in product(
        [(1, HIGH), (2, HIGHER)], enumerate(["abcd", "cdef"])
    ):
        run(f"{depth}-{seed}", keys={"depth": depth, "seed": seed}, scores=scores, qids=qids)
    rows, warnings = compare(".")
    assert rows[1]["original_wins"] == "6"
    assert "Every row: its runs were scored on different queries" in warnings


def test_a_run_without_values_by_query_is_shown_but_not_tested(run, compare):
    run("a", keys={"depth": 1})
    (run("b", keys={"depth": 2}) / "per_query.json").unlink()
    rows, warnings = compare(".")
    assert (rows[1]["original"], rows[1]["original_p_holm"]) == ("0.5", "")
    assert "depth=2: a run has no per_query.json" in warnings
