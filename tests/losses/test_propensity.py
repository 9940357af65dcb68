import json
import math
from itertools import permutations

import pytest
import torch
from torch.testing import assert_close

from lightning_rerank.errors import InputError
from lightning_rerank.losses import Propensity


def observe(propensity, scores):
    scores = torch.as_tensor(scores, dtype=torch.float32)
    propensity.observe(scores, torch.ones_like(scores, dtype=torch.bool))


def copycat(**settings):
    """After three lists that kept their order, ω is (3+1)/(1+1) = 2 on the diagonal, else 1/2."""
    propensity = Propensity(3, smoothing=1, **settings)
    observe(propensity, 3 * [[3, 2, 1]])
    propensity.step()
    return propensity


def test_rows_are_positions_and_columns_are_output_ranks():
    propensity = Propensity(3)
    observe(propensity, [[2, 1, 3]])
    propensity.step()
    assert propensity.observed.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_tied_scores_spread_over_their_ranks_and_padding_is_left_out():
    propensity = Propensity(5)
    scores = torch.tensor([[1, 5, 1, math.inf]], requires_grad=True)
    propensity.observe(scores, torch.tensor([[True, True, True, False]]))
    propensity.step()
    assert propensity.observed[:3, :3].tolist() == [[0, 0.5, 0.5], [1, 0, 0], [0, 0.5, 0.5]]
    assert_close(propensity.expected[:3, :3], torch.full((3, 3), 1 / 3))
    assert_close((propensity.observed.sum().item(), propensity.expected.sum().item()), (3.0, 3.0))
    assert not propensity.omega.requires_grad


def test_an_unbiased_model_gives_ones_under_any_mix_of_lengths():
    propensity = Propensity(5, smoothing=0.01)
    for n in (1, 2, 4, 2, 3):
        observe(propensity, list(permutations(range(n))))
        propensity.step()
    assert propensity.observed.max() > 5
    assert_close(propensity.omega, torch.ones(5, 5))


def test_counts_wait_for_the_step_and_then_decay():
    propensity = Propensity(2, smoothing=1, decay=0.5)
    observe(propensity, [[1, 0]])
    observe(propensity, [[1, 0]])
    assert propensity.omega.tolist() == [[1, 1], [1, 1]]
    propensity.step()
    assert propensity.omega.tolist() == [[1.5, 0.5], [0.5, 1.5]]  # (2+1)/(1+1) and (0+1)/(1+1)
    observe(propensity, [[0, 1]])
    propensity.step()
    assert propensity.observed.tolist() == [[1, 1], [1, 1]]
    assert propensity.expected.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("steps", [10, 30, 300])
def test_the_defaults_tell_bias_from_noise_at_four_lists_a_step(steps):
    fair, biased = Propensity(10), Propensity(10)
    for _ in range(steps):
        observe(fair, torch.randn(4, 10))
        observe(biased, torch.randn(4, 10) + 2 * (torch.arange(10) == 0))
        fair.step()
        biased.step()
    assert fair.omega.std() < 0.17
    assert biased.omega[0, 0] > 2


def test_pair_weights_read_omega_at_position_and_target_rank(targets_of):
    propensity = Propensity(3, smoothing=1)
    observe(propensity, 3 * [[2, 1, 3]])
    propensity.step()
    # The first list's target is the model's habit, so each ω is 2. In the second, each is 1/2.
    weights = propensity.pair_weights(targets_of([1, 0, 2], [0, 2, 1]))
    assert_close(weights, torch.tensor([0.25, 4.0])[:, None, None].expand(2, 3, 3))


def test_tied_labels_average_omega_over_their_ranks(targets_of):
    # Position 2 has rank 1, so ω = 1/2. Positions 1 and 3 share ranks 2 and 3, so ω = 1/2 and 5/4.
    weights = copycat().pair_weights(targets_of([0, 1, 0]))
    assert_close(weights[0, 1, [0, 2]], torch.tensor([4, 1.6]))


def test_a_shorter_list_reads_the_corner_however_it_is_padded(targets_of):
    padded = copycat().pair_weights(targets_of([1, 0], [0, 1], [0, 0, 0]))
    alone = copycat().pair_weights(targets_of([1, 0], [0, 1]))
    assert_close(alone[:, 0, 1], torch.tensor([0.25, 4]))
    assert_close(padded[:2, :2, :2], alone)


def test_pair_weights_are_clipped(targets_of):
    weights = copycat(clip=(0.5, 3)).pair_weights(targets_of([1, 0], [0, 1]))
    assert weights[:, 0, 1].tolist() == [0.5, 3]


def test_longer_lists_are_refused(targets_of):
    with pytest.raises(InputError, match="size 3, too small for lists of 4"):
        observe(copycat(), [[1, 2, 3, 4]])
    with pytest.raises(InputError, match="size 3, too small for lists of 4"):
        copycat().pair_weights(targets_of([1, 2, 3, 4]))


def test_runs_on_another_device_without_reading_values(targets_of):
    with torch.device("meta"):
        targets = targets_of([1, 0])
    propensity = Propensity(3).to("meta")
    propensity.step()
    propensity.observe(targets.labels, targets.mask)
    propensity.step()
    assert propensity.pair_weights(targets).is_meta


@pytest.mark.parametrize("size", [5, 3])
def test_a_file_restores_the_counts_cut_to_size(size, tmp_path):
    saved, loaded, path = Propensity(5), Propensity(size), tmp_path / "new" / "propensity.json"
    observe(saved, torch.randn(7, 5))
    observe(saved, torch.randn(7, 3))
    saved.step()
    saved.save(path)

    observe(loaded, torch.randn(1, size))
    loaded.load(str(path))

    assert json.loads(path.read_text())["format_version"] == 1
    assert torch.equal(loaded.omega, saved.omega[:size, :size])
    assert not loaded.pending.any()


def document(**changes):
    ones = [[1, 1], [1, 1]]
    return json.dumps({"format_version": 1, "observed": ones, "expected": ones} | changes).encode()


BAD_FILES = {
    "missing": (None, "cannot read"),
    "cut short": (document()[:-9], "not a propensity file"),
    "binary": (b'{"\xff\xfe": 1}', "not a propensity file"),
    "no version": (b"{}", "format_version"),
    "no counts": (b'{"format_version": 1}', "observed"),
    "newer": (b'{"format_version": 2}', "format_version is 2"),
    "nan": (document(observed=[[1, math.nan], [1, 1]]), "not a propensity file"),
    "huge": (document(observed=[[1, 1e300], [1, 1]]), "finite"),
    "negative": (document(expected=[[1, -1], [1, 1]]), "at least 0"),
    "ragged": (document(observed=[[1, 1], [1]]), "square"),
    "uneven": (document(expected=[[1, 1]]), "square"),
    "too small": (document(observed=[[1]], expected=[[1]]), "up to 1, not 2"),
}


@pytest.mark.parametrize(("content", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named(content, message, tmp_path):
    path = tmp_path / "counts.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=rf"counts\.json: .*{message}"):
        Propensity(2).load(path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("size", 0),
        ("smoothing", 0),
        ("decay", 0),
        ("decay", 1.1),
        ("clip", 5),
        ("clip", (0, 5)),
        ("clip", (5, 0.2)),
        ("clip", (0.2, 1, 5)),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(InputError, match=f"{name} must"):
        Propensity(**{"size": 3, name: value})
