from hydra import compose, initialize_config_dir

from lightning_rerank.cli.main import CONF
from lightning_rerank.cli.overrides import for_hydra


def test_a_column_is_named_as_it_is_spelled():
    names = {"query": "搜索 词", "label": "Qualité (1-5)", "negative": "a+b", "passage": "007"}
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("train", for_hydra([f"data.columns.{r}={n}" for r, n in names.items()]))
    assert {role: config.data.columns[role] for role in names} == names
