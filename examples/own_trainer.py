"""Training under your own Trainer: python examples/own_trainer.py"""

import lightning as L
from lightning.pytorch.callbacks import EarlyStopping

from lightning_rerank import RankingDataModule, Reranker, RerankerModule
from lightning_rerank.callbacks import Throughput
from lightning_rerank.losses import ListNetLoss

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

module = RerankerModule(MODEL, scorer="set", loss=ListNetLoss(), max_passage_tokens=32, depth=4)
data = RankingDataModule(list_size=4, limit=24)  # Or train="train.jsonl", val="val.jsonl".
trainer = L.Trainer(
    max_epochs=2,
    accumulate_grad_batches=2,
    log_every_n_steps=1,
    default_root_dir="outputs/own_trainer",
    callbacks=[EarlyStopping("val/nDCG@10", mode="max"), Throughput()],
)
trainer.fit(module, data)
trainer.test(module, data)
module.save_pretrained("outputs/own_trainer/model")

reranker = Reranker.from_pretrained("outputs/own_trainer/model")
print(reranker.rank("Delete a directory tree.", ["def sleep(secs):", "def rmtree(path):"]))
