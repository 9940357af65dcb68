"""A new scorer: the grade that the model expects for each passage.

python train.py --config-dir examples/conf scorer=graded loss=listnet output_dir=outputs/graded
python evaluate.py --config-dir examples/conf scorer=graded checkpoint=outputs/graded/model
RerankerModule(MODEL, scorer=GradedScorer(), loss="listnet")
Reranker.from_pretrained("outputs/graded/model", scorer=GradedScorer)
"""

import torch

from lightning_rerank.scorers import Prompt, Scorer, Scores, Wording


class GradedScorer(Scorer):
    # Annotated fields are its settings. They are keys under `scorer`, and are saved with the model.
    grades: tuple[str, ...] = ("0", "1", "2", "3")
    prompt: Wording = Wording(
        chat=False,
        instruction="Grade the passage from 0 to 3.",
        header="{instruction}\nQuery: {query}\nPassage:",
        footer="\nGrade: ",
    )

    order_free = True

    def assemble(self, ranking, passages):
        """Each block goes on from the header, sees no other block, and is read at its end."""
        header, footer = self.builder.surround(ranking, len(passages))
        return Prompt(len(passages), header, blocks=[passage + footer for passage in passages])

    def score(self, prompts):
        logits = self.backbone(prompts, self.builder.single_tokens(self.grades))  # [blocks, grades]
        grades = torch.arange(len(self.grades), device=logits.device)
        expected = (logits.softmax(-1) * grades).sum(-1)
        return Scores.of(expected.split([prompt.size for prompt in prompts]))
