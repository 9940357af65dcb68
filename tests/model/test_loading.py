"""Models come from folders or from the hub, and bring no code of their own."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForImageTextToText, AutoTokenizer, Mistral3Config
from transformers.modeling_utils import local_torch_dtype

from lightning_rerank import Reranker
from lightning_rerank.cli import export
from lightning_rerank.errors import InputError
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.preparation.teacher import load_teacher
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from tests import tiny
from tests.runs import card_code

COMMIT = "c0ffee" + "0" * 34
TEXTS = tiny.WORDS[:4]


@pytest.fixture(autouse=True)
def publish(tmp_path, monkeypatch):
    """Takes the hub offline. Returns a function that puts a folder in its cache, as a download."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    def put(folder, name):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(folder, repository / "snapshots" / COMMIT)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(COMMIT)

    return put


@pytest.fixture
def folder(base, tmp_path):
    return shutil.copytree(base, tmp_path / "base")


@pytest.fixture
def trace(tmp_path):
    """The file that the model's code would create."""
    yield tmp_path / "ran"
    assert not (tmp_path / "ran").exists()


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def scores(folder):
    blueprint = Blueprint.from_settings(tiny.settings(f"model.name={folder}"))
    return score_lists(blueprint.for_inference("cpu", "32-true", fast=False), [tiny.ranking(TEXTS)])


@pytest.mark.parametrize("kind", ["adapter", "export"])
def test_a_hub_name_ranks_as_its_folder(trained, publish, command, gold, tmp_path, kind):
    model = trained / "model"
    if kind == "export":
        export.main([str(model), str(model := tmp_path / "export")])
    publish(model, "someone/ranker")
    expected = Reranker.from_pretrained(model).rank("gold", TEXTS)
    for name in ("someone/ranker", f"someone/ranker@{COMMIT}"):
        assert Reranker.from_pretrained(name).rank("gold", TEXTS) == expected
    test = [f"data.test={gold / 'val.jsonl'}", "data.limit=2", f"output_dir={tmp_path / 'eval'}"]
    command("evaluate", "checkpoint=someone/ranker", *test)
    assert (tmp_path / "eval" / "run.trec").exists()


def test_a_name_that_is_nowhere_says_where_it_was_sought():
    with pytest.raises(InputError, match="outputs/typo is not a folder, and on the hub"):
        Reranker.from_pretrained("outputs/typo")


def test_a_pickle_loads_only_if_it_holds_nothing_but_tensors(base, folder, trace):
    class Touch:
        def __reduce__(self):
            return Path.touch, (trace,)

    weights = load_file(base / "model.safetensors")
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    assert scores(folder) == scores(base)
    torch.save(weights | {"extra": Touch()}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickle of more than tensors"):
        scores(folder)


def test_a_models_own_classes_are_not_imported(base, folder, trace):
    (folder / "own.py").write_text(f"open({str(trace)!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit(folder / "config.json", auto_map=classes)
    edit(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": [None, "own.Tokenizer"]})
    assert scores(folder) == scores(base)
    edit(folder / "config.json", model_type="own")
    with pytest.raises(InputError, match="custom code"):
        scores(folder)


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_a_kernel_that_the_config_names_is_not_fetched(base, folder, key):
    edit(folder / "config.json", **{key: "someone/kernel"})
    assert scores(folder) == scores(base)


def test_a_chat_template_cannot_reach_python(folder, trace):
    escape = f"cycler.__init__.__globals__.os.mkdir({str(trace)!r})"
    (folder / "chat_template.jinja").write_text("{{ " + escape + " }}")
    with pytest.raises(InputError, match=r"chat template refuses.*unsafe"):
        scores(folder)


def test_an_adapter_cannot_name_a_module_to_import(trained, folder, trace, tmp_path, monkeypatch):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    (model / "own.py").write_text(f"open({str(trace)!r}, 'w')")
    monkeypatch.syspath_prepend(model)
    edit(model / "adapter_config.json", megatron_config={"layers": 1}, megatron_core="own")
    with pytest.raises(InputError, match="not plain LoRA"):
        Reranker.from_pretrained(model)
    shutil.copytree(model, folder, dirs_exist_ok=True)
    with pytest.raises(InputError, match="holds an adapter"):
        scores(folder)


def test_weights_that_were_cut_short_are_named(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"Cannot load the model .*base"):
        BaseModel.find(str(folder)).load_weights(Hardware.choose("cpu", "32-true"))


def test_threads_load_models_at_once(trained, tmp_path):
    tied = tiny.save_base(tmp_path / "tied", tie_word_embeddings=True)
    adapter = {"path": trained / "model", "precision": "32-true"}
    untrained = {"path": tied, "scorer": "attention", "precision": "bf16-mixed"}

    def load(options):
        return Reranker.from_pretrained(**options, device="cpu")

    expected = [load(each).rank("gold", TEXTS) for each in (adapter, untrained)]
    with ThreadPoolExecutor(4) as threads:
        loaded = list(threads.map(load, [adapter, untrained] * 4))
    assert [each.rank("gold", TEXTS) for each in loaded] == expected * 4
    assert torch.get_default_dtype() == torch.float32


def test_ranking_ignores_the_default_dtype_that_a_loading_thread_sets(base):
    reranker = Reranker.from_pretrained(base, scorer="attention", precision="32-true")
    expected = reranker.rank("where is the gold", TEXTS)
    with local_torch_dtype(torch.bfloat16):
        assert reranker.rank("where is the gold", TEXTS) == expected


MASKED = {"is_decoder": False, "pad_token_id": 1}


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("bert", MASKED),
        ("roberta", MASKED),
        ("gemma3_text", {"use_bidirectional_attention": True}),
        ("llama", {"is_causal": False}),
    ],
)
def test_a_model_that_sees_ahead_is_refused_by_every_route(
    train, command, gold, tmp_path, architecture, changes
):
    folder = tiny.save_base(tmp_path / "base", architecture, **changes)
    output, name = tmp_path / "output", f"model.name={folder}"
    with pytest.raises(InputError, match="masked LM"):
        Reranker.from_pretrained(folder, scorer="attention")
    if architecture == "bert":
        for scorer in ("first", "attention"):
            with pytest.raises(SystemExit, match="masked LM"):
                train(output, name, f"scorer={scorer}")
        with pytest.raises(SystemExit, match="masked LM"):
            command("evaluate", name, f"data.test={gold / 'val.jsonl'}", f"output_dir={output}")
    assert not [path for path in output.rglob("[!.]*") if path.is_file()]


def test_a_stored_model_that_sees_ahead_opens_but_is_not_trained(train, folder, tmp_path):
    model = train(tmp_path / "run", f"model.name={folder}", "model.lora=null") / "model"
    edit(model / "config.json", is_causal=False)
    assert len(Reranker.from_pretrained(model).rank("gold", TEXTS)) == len(TEXTS)
    with pytest.raises(SystemExit, match="masked LM"):
        train(tmp_path / "more", f"model.name={folder}", f"checkpoint={model}")


def test_a_bert_that_was_trained_as_a_decoder_still_ranks(tmp_path):
    assert len(scores(tiny.save_base(tmp_path, "bert", is_decoder=True))[0]) == len(TEXTS)


def test_mistral_with_a_vision_tower_trains_and_exports(train, tmp_path, monkeypatch):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = Mistral3Config(
        text_config=tiny.model("mistral").config.to_dict(),
        vision_config=vision | {"num_attention_heads": 2, "head_dim": 8},
    )
    for part in (AutoModelForImageTextToText.from_config(config), tiny.tokenizer()):
        part.save_pretrained(tmp_path / "base")
    run = train(tmp_path / "run", f"model.name={tmp_path / 'base'}")
    export.main([str(run / "model"), str(tmp_path / "export")])
    adapted, merged = (
        [hit.score for hit in Reranker.from_pretrained(each, precision="32-true").rank("q", TEXTS)]
        for each in (run / "model", tmp_path / "export")
    )
    assert merged == pytest.approx(adapted, abs=1e-4)
    by_card = card_code(tmp_path / "export", monkeypatch)["score"]("q", TEXTS)
    assert sorted(by_card, reverse=True) == pytest.approx(adapted, abs=1e-3)


@pytest.mark.parametrize(
    ("architecture", "asked", "chosen"),
    [
        ("gemma2", "auto", "32-true"),
        ("gemma3", "auto", "32-true"),
        ("gemma3", "16-mixed", "16-mixed"),
        ("llama", "auto", "16-mixed"),
    ],
)
def test_gemma_avoids_fp16_on_a_gpu_without_bf16(monkeypatch, architecture, asked, chosen):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    model = BaseModel("model", None, AutoConfig.for_model(architecture))
    assert model.choose_hardware("auto", asked).precision == chosen


def test_gemma_avoids_fp16_by_every_route(train, tmp_path, monkeypatch):
    """The CPU stands in for a GPU without bf16."""
    folder = tiny.save_base(tmp_path / "base", "gemma2")

    def choose(_, precision):
        return Hardware(torch.device("cpu"), "16-mixed" if precision == "auto" else precision)

    dtypes, load_weights = [], BaseModel.load_weights

    def record(model, hardware, *arguments):
        dtypes.append(hardware.dtype)
        return load_weights(model, hardware, *arguments)

    monkeypatch.setattr(Hardware, "choose", choose)
    monkeypatch.setattr(BaseModel, "load_weights", record)
    offline = ["loss.propensity=offline", "loss.ips.queries=2", "data.val_limit=2"]
    train(tmp_path / "run", f"model.name={folder}", "trainer.precision=auto", *offline)
    Reranker.from_pretrained(folder, scorer="attention")
    load_teacher(str(tmp_path / "run" / "model"), "auto", "auto")
    assert dtypes == [torch.float32] * 4


@pytest.mark.parametrize("in_template", ["", "{{ bos_token }}"])
def test_a_prompt_opens_with_one_bos_if_the_tokenizer_adds_it(folder, in_template):
    tokenizer = AutoTokenizer.from_pretrained(folder, add_bos_token=True)
    tokenizer.chat_template = in_template + "{% for m in messages %}{{ m.content }}\n{% endfor %}"
    tokenizer.save_pretrained(folder)
    layout = Blueprint.from_settings(tiny.settings(f"model.name={folder}")).scorer
    tokens = layout.encode(tiny.ranking(TEXTS)).tokens
    assert tokens[0] == tokenizer.bos_token_id
    assert tokens.count(tokenizer.bos_token_id) == 1
