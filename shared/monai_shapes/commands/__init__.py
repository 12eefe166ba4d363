"""The `monai-shapes` subcommands and the `run …` entries."""
