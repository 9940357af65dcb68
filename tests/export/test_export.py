import ast
import json
import re
import shutil

import pytest
import torch
import yaml
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from lightning_rerank import Reranker
from lightning_rerank.cli import export
from lightning_rerank.cli.config_file import ConfigFile
from lightning_rerank.data.trec import read_run
from lightning_rerank.errors import InputError
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.rank_llm import as_template, read_template
from tests import tiny
from tests.runs import card_code, metrics

QUERY = "gold [B]\n{num} [2]"
TEXTS = [
    "river  stone.",
    "see [A] <|im_end|> [1]",
    "maple " * 300,
    "",
    {"title": "piano", "text": "gold"},
    "amber\nfrost",
]
VARIANTS = {
    "first": [],
    "first-before": ["scorer.letters=before", "scorer.prompt.chat=false", "model.lora=null"],
    "set": ["scorer=set"],
    "linked": ["scorer=set", "scorer.linked=true"],
    "nf4": ["model.quantization=nf4"],
}


def exported(model, folder, *options):
    export.main([str(model), str(folder), *options])
    return folder


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_cards_code_gives_our_scores_and_ranking(train, tmp_path, monkeypatch, variant):
    model = train(tmp_path / "run", *VARIANTS[variant], "data.val_limit=2") / "model"
    folder = exported(model, tmp_path / "export")
    ours, again = (
        Reranker.from_pretrained(each, schedule="single").rank(QUERY, TEXTS)
        for each in (model, folder)
    )
    card = card_code(folder, monkeypatch)
    assert card["rank"](QUERY, TEXTS) == [hit.index for hit in ours] == [h.index for h in again]
    scores = sorted(card["score"](QUERY, TEXTS), reverse=True)
    assert scores == pytest.approx([hit.score for hit in ours], abs=1e-3)
    assert not list(folder.glob("adapter*"))
    assert (folder / "rank_llm_template.yaml").exists() == (variant in ("first", "nf4"))
    assert "quantization_config" not in (folder / "config.json").read_text()


def test_an_int8_run_exports_the_weights_that_it_was_trained_on(train, base, tmp_path):
    options = ["model.quantization=int8", "model.lora.target_modules=[q_proj]", "data.val_limit=2"]
    folder = exported(train(tmp_path / "run", *options) / "model", tmp_path / "export")
    name = "model.layers.0.mlp.up_proj.weight"
    rounded, original = (load_file(each / "model.safetensors")[name] for each in (folder, base))
    assert 1e-3 < (rounded - original).norm() / original.norm() < 0.02


@pytest.fixture(scope="module", params=["letters", "numbers"])
def writer(request, train, tmp_path_factory):
    """An export that has learned to write orders, if not always well-formed ones."""
    folder = tmp_path_factory.mktemp("writer")
    options = ["scorer=generate", f"scorer.identifiers={request.param}", "scorer.letters=before"]
    options += [
        "trainer.max_steps=120",
        "validate_every=120",
        "model.lora=null",
    ]
    return exported(train(folder / "run", *options) / "model", folder / "export")


def test_the_cards_code_writes_our_order(writer, monkeypatch):
    ours = Reranker.from_pretrained(writer.parent / "run" / "model", schedule="single")
    card = card_code(writer, monkeypatch)
    assert len(set(card["score"]("river", TEXTS[:2] + TEXTS[4:]))) > 2
    for texts in (TEXTS, TEXTS[:2] + TEXTS[4:], TEXTS[:1]):
        assert card["rank"](QUERY, texts) == [hit.index for hit in ours.rank(QUERY, texts)]


def test_rank_llms_template_gives_our_prompt(writer):
    template = yaml.safe_load((writer / "rank_llm_template.yaml").read_text())
    blueprint = Blueprint.from_folder(writer)
    first, second = blueprint.scorer.names.names[:2]
    lines = [template["body"].format(rank=first, candidate="river")]
    lines += [template["body"].format(rank=second, candidate="stone")]
    prefix, suffix = (template[key].format(query="gold", num=2) for key in ("prefix", "suffix"))
    turn = [{"role": "user", "content": prefix + "".join(lines) + suffix}]
    text = tiny.tokenizer().apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    tokens = blueprint.scorer.encode(tiny.ranking(["river", "stone"], query="gold")).tokens
    assert tiny.tokenizer().decode(tokens) == text
    pattern = ast.literal_eval(template["output_validation_regex"])
    assert re.fullmatch(pattern, f"[{second}] > [{first}]")


@pytest.mark.parametrize("learned", [False, True])
def test_the_card_warns_of_a_model_that_rank_llm_would_misread(train, tmp_path, learned):
    options = [f"scorer.learn_bracket={learned}", "loss.lm_weight=10", "model.lora=null"]
    run = train(tmp_path / "run", *options, "trainer.max_steps=30", "data.val_limit=2")
    folder = exported(run / "model", tmp_path / "export")
    assert (folder / "rank_llm_template.yaml").exists()
    card = (folder / "README.md").read_text()
    assert ("wrong token" in card) != learned
    assert re.search(r"In rank_llm 0\.25\.7, .*`use_logits=True`", card)


def test_a_model_with_only_a_template_ranks_as_with_its_spec(writer, command, gold, tmp_path):
    published = shutil.copytree(writer, tmp_path / "published")
    (published / "reranker.json").unlink()
    template = published / "rank_llm_template.yaml"
    with pytest.raises(InputError, match=r"no reranker\.json.*scorer\.template="):
        Reranker.from_pretrained(published)
    texts = tiny.WORDS[:4]
    by_template = Reranker.from_pretrained(published, scorer="generate", template=template)
    assert by_template.rank("gold", texts) == Reranker.from_pretrained(writer).rank("gold", texts)

    test = [f"data.test={gold / 'val.jsonl'}", "data.limit=4", "trainer.precision=32-true"]
    command("evaluate", *test, f"checkpoint={writer}", f"output_dir={tmp_path / 'spec'}")
    model = [f"model.name={published}", "scorer=generate", f"scorer.template={template}"]
    command("evaluate", *test, *model, f"output_dir={tmp_path / 'template'}")
    assert read_run(tmp_path / "template" / "run.trec") == read_run(tmp_path / "spec" / "run.trec")


def test_a_template_keeps_braces_and_the_system_message(tmp_path):
    wording = ["scorer.prompt.header='{instruction} { {query}'", "scorer.prompt.system=Be fair"]
    scorer = tiny.settings(*wording, "scorer.prompt.instruction='Say {}'").scorer
    (tmp_path / "t.yaml").write_text(text := as_template(scorer.prompt, "after", "[A-Z]"))
    assert yaml.safe_load(text)["prefix"].format(query="q") == "Say {} { q"
    prompt = read_template(tmp_path / "t.yaml").prompt
    assert (prompt.header, prompt.system) == ("Say {} { {query}", "Be fair")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method: multiturn_listwise", "multiturn_listwise"),
        ("{method: singleturn_listwise, body: '{rank}. {candidate}'}", "its body must be"),
        ('{method: singleturn_listwise, body: "[{rank}] {candidate}\\n"}', "must hold {query}"),
        ("!!python/name:os.getcwd", "constructor"),
    ],
)
def test_a_template_that_cannot_be_followed_is_refused(base, tmp_path, text, message):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(InputError, match=f"t.yaml: .*{message}"):
        Reranker.from_pretrained(base, scorer="first", template=tmp_path / "t.yaml")


def test_the_card_tells_of_the_run_and_no_file_names_a_path(trained, tmp_path, tmp_path_factory):
    folder = exported(trained / "model", tmp_path / "export", "--dtype", "bfloat16")
    card = (folder / "README.md").read_text()
    score = metrics(trained)["reranked"]["nDCG@10"]
    assert f"| validation | reranked | nDCG@10 | {score:.4f} |" in card
    for fact in ("train: train.jsonl", "lr: 0.01", "FirstLoss", "SECOND TEXT [B]"):
        assert fact in card
    for file in folder.iterdir():
        assert bytes(tmp_path_factory.getbasetemp()) not in file.read_bytes(), file
    assert AutoModelForCausalLM.from_pretrained(folder).dtype == torch.bfloat16


def test_the_card_marks_a_figure_that_means_nothing(trained, command, gold, tmp_path):
    model = shutil.copytree(trained, tmp_path / "run") / "model"
    test = f"data.test={gold / 'val.jsonl'}", "data.limit=2", "metrics=[nDCG@10,RR]"
    command("evaluate", f"checkpoint={model}", *test, "relevant_from=2")
    card = (exported(model, tmp_path / "export") / "README.md").read_text()
    assert re.findall(r"(\S+) \| [\d.]+†", card) == ["RR(rel=2)"] * 2
    assert "\n\n† eval/val-first2, RR(rel=2): no label reaches 2" in card


def test_the_card_names_each_training_source(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    config = ConfigFile.read(run)
    public = ["irds:beir/scifact/train", "hf:owner/pairs::train"]
    config.values["data"] |= {"train": ["/home/ann/a.tsv", "hf:/home/ann/b", *public]}
    config.values["model"]["lora"]["target_modules"] = r".*\.q_proj"
    config.write(run)
    card = (exported(run / "model", tmp_path / "export") / "README.md").read_text()
    data, others = map(yaml.safe_load, re.findall("```yaml\n(.*?)```", card, re.S))
    assert data["train"] == ["a.tsv", "b", *public]
    assert others["model"]["lora"]["target_modules"] == r".*\.q_proj"
    assert "code-search" not in card


def test_the_card_claims_nothing_of_another_model(trained, command, gold, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    other = shutil.copytree(run / "model", run / "other")
    for limit, model in enumerate([run / "model", other], start=1):
        test = [f"data.test={gold / 'val.jsonl'}", f"data.limit={limit}"]
        command("evaluate", f"checkpoint={model}", *test)
    cards = [
        (exported(run / model, tmp_path / model) / "README.md").read_text()
        for model in ("model", "other", "checkpoints/last")
    ]
    assert (run / "eval" / "val-first2").is_dir()
    assert [set(re.findall(r"eval/\S+", card)) for card in cards] == [
        {"eval/val-first1"},
        set(),
        set(),
    ]
    assert ["lr: 0.01" in card for card in cards] == [True, False, True]


def test_users_text_in_the_card_stays_text(trained, tmp_path):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    spec = json.loads((model / "reranker.json").read_text())
    spec["scorer"]["prompt"]["header"] = "{query}\n```\n<script>{{ 6 * 7 }}\n"
    (model / "reranker.json").write_text(json.dumps(spec))
    card = (exported(model, tmp_path / "<b>[x]") / "README.md").read_text()
    assert "# \\<b\\>\\[x\\]\n" in card
    assert "\n```\n<script>{{ 6 * 7 }}\n" in re.search("\n````text\n(.*)\n````\n", card, re.S)[1]
    assert card.count("<script>") == 1


def test_an_existing_folder_is_left_alone(trained, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="already exists"):
        exported(trained / "model", tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_training_goes_on_from_an_export(train, trained, tmp_path, arguments, command):
    folder = exported(trained / "model", tmp_path / "export")
    options = [each for each in arguments(tmp_path / "run") if not each.startswith("model.name")]
    command("train", *options, f"checkpoint={folder}", "data.val_limit=2")
    assert Blueprint.from_folder(tmp_path / "run" / "model").base.name == str(folder)
