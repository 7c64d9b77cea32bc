"""What `pointops --help` and `pointops --version` say."""

COMMANDS = {
    "demo": "pretrain, fine-tune and evaluate on generated data",
    "inspect": "say what a dataset holds, and which files cannot be read",
    "pretrain": "learn an encoder from clouds or videos without labels",
    "finetune": "train a classifier, a segmenter or a probe",
    "resume": "continue a run from its last checkpoint",
    "evaluate": "score a model on labelled data",
    "predict": "classify clouds or videos, or label their points",
    "embed": "save a feature vector for each cloud or video",
    "explain": "write an HTML report on what a run has learned",
    "export": "write a model as an ONNX file, which runs without pointops or torch",
    "import": "turn a Point-MAE or ExpPoint-MAE checkpoint into a run",
}


def answer(arguments: list[str]) -> str | None:
    """The text that these arguments ask for, if they name no command."""
    if arguments == ["--version"]:
        from importlib.metadata import version

        return f"pointops {version('pointops')}"
    if arguments not in ([], ["-h"], ["--help"]):
        return None
    return "\n".join(
        [
            "usage: pointops COMMAND ...\n",
            "Learning on point clouds.\n",
            *(f"  {name:10}{summary}" for name, summary in COMMANDS.items()),
            "\npointops COMMAND --help shows an example and the usual options.",
        ]
    )
