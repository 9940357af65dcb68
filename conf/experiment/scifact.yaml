# @package _global_
# python train.py experiment=scifact
# Finds the abstracts behind scientific claims, on one core. docs/results.md mines its lists.
defaults:
  - override /scorer: set
  - override /loss: listnet
  - override /augmentation: none # the set scorer has no positions

name: scifact
depth: 5
data:
  train: outputs/scifact-lists/train.jsonl
  val: outputs/scifact-lists/val.jsonl
  qrels: outputs/scifact-lists/qrels.tsv
  list_size: 3 # abstracts are long, and each list shows an answer
scorer:
  prompt: # after the abstract, each word of the claim can look for itself there
    header: "Abstract:"
    footer: "\nConclusion: {query}\nIs this conclusion about the abstract? Answer:"
