"""A new loss.

python train.py loss=custom loss._target_=examples.new_loss.Exponential +loss.scale=0.5
RerankerModule(MODEL, loss=Exponential(scale=0.5), propensity="online")
"""

from lightning_rerank.losses import PairLoss, differences


class Exponential(PairLoss):
    """exp(−scale · (s_i − s_j)) where i should beat j. PairLoss adds masks, means and IPS."""

    def __init__(self, scale=1.0):
        super().__init__()
        self.scale = scale

    def pair_losses(self, scores, targets):
        return (-self.scale * differences(scores)).clamp(max=5).exp()
