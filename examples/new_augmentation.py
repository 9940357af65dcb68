"""A new augmentation.

python train.py augmentation._target_=examples.new_augmentation.reverse_some +augmentation.share=0.3
RankingDataModule("train.jsonl", augmentation=reverse_some)
"""


def reverse_some(ranking, view, share=0.5):
    """Draw only from `view.rng()`, and a resumed run and every rank will see the same lists."""
    is_reversed = view.rng().random() < share
    return ranking.take(reversed(range(len(ranking)))) if is_reversed else ranking
