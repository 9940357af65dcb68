"""The commands. Nothing else in the package knows Hydra."""
