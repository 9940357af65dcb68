"""A new schedule: heats, and then a final of their winners.

python evaluate.py schedule._target_=examples.new_schedule.Heats +schedule.size=4
Reranker.from_pretrained("RUN/model", schedule=Heats(size=4))
"""

import math
from dataclasses import dataclass

from lightning_rerank.ranking.protocol import rank_each


@dataclass
class Heats:
    size: int = 10

    def __call__(self, shown):
        """`shown` are the candidates' numbers. Each `rank_each` is one round of prompts."""
        starts = range(0, len(shown), self.size)
        heats = yield from rank_each(shown[start : start + self.size] for start in starts)
        (final,) = yield from rank_each([[heat[0] for heat in heats]])
        return final + [candidate for heat in heats for candidate in heat[1:]]

    def width(self, length):
        return min(length, max(self.size, math.ceil(length / self.size)))

    def prompts(self, length):
        return math.ceil(length / self.size) + 1
