"""From the settings to a schedule."""

from lightning_rerank.ranking.pairwise import Heapsort, Pairwise
from lightning_rerank.ranking.protocol import Schedule
from lightning_rerank.ranking.tournament import Tournament
from lightning_rerank.ranking.window import SinglePass, SlidingWindow
from lightning_rerank.scorers import Scorer
from lightning_rerank.settings.schedule import ScheduleSettings, Sort


def choose_schedule(
    settings: ScheduleSettings, scorer: Scorer, trained_list_size: int | None
) -> Schedule:
    if settings.custom:
        return settings.custom.instance
    window, settle = settings.window, settings.settle
    if not scorer.order_free and trained_list_size and settings.name != "window":
        window = min(window, max(trained_list_size, 2))  # It has not learned the later letters.
    if settings.name == "tournament":
        return Tournament(settings.group or window, settle)
    if settings.name == "pairwise":
        sorts: dict[Sort, Schedule] = {
            "heap": Heapsort(settle),
            "bubble": SlidingWindow(2, 1, settle),
            "tournament": Tournament(2, settle),
        }
        return Pairwise(tuple(sorts[name] for name in settings.sorts))
    if settings.name == "single" or (settings.name == "auto" and scorer.order_free):
        return SinglePass()
    step = settings.step if settings.step and settings.step < window else window // 2
    return SlidingWindow(window, step, settle)
