# Copies a teacher's scores. Every candidate needs a teacher_score.
_target_: lightning_rerank.losses.DistillLoss
weight: 1.0
kind: kl # attends to the teacher's favourites; margin_mse matches the gap of every pair
temperature: 1.0 # divides the teacher's scores; lower it if they are probabilities or cosines
