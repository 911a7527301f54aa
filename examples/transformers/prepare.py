"""Writes BERT, DistilBERT and MiniLM from Hugging Face as ONNX files, with SST-2's sentences as their tokens."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

MODELS = {
    "bert": ("google-bert/bert-base-uncased", AutoModel),
    "distilbert": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", AutoModelForSequenceClassification),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", AutoModel),
}
INPUTS = ["input_ids", "attention_mask"]
KEPT_SENTENCES = 1000


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """A classifier's logits, or an encoder's last hidden states."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        """Runs the model on single sentences."""
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


def column(path: Path, name: str) -> list[str]:
    """One column of a table whose cells are separated by tabs."""
    header, *rows = (line.split("\t") for line in path.read_text(encoding="utf-8").splitlines())
    return [row[header.index(name)].strip() for row in rows]


def write_sentences(glue: Path, folder: Path) -> None:
    """Keeps evenly spaced training sentences for calibration, and the whole development set."""
    folder.mkdir(parents=True, exist_ok=True)
    training = column(glue / "train.tsv", "sentence")
    kept = [training[index * len(training) // KEPT_SENTENCES] for index in range(KEPT_SENTENCES)]
    (folder / "calibration.txt").write_text("\n".join(kept) + "\n", encoding="utf-8")
    (folder / "dev.tsv").write_bytes((glue / "dev.tsv").read_bytes())


def export(name: str, data: Path, tokens: int, calibration: int) -> None:
    """Writes `name.onnx`, `calibration.npz` and `test.npz` in the folder `name`."""
    source, kind = MODELS[name]
    tokenizer = AutoTokenizer.from_pretrained(source)
    folder = data / name
    folder.mkdir(exist_ok=True)
    sentences = {
        "calibration": (data / "sst2/calibration.txt").read_text(encoding="utf-8").splitlines()[:calibration],
        "test": column(data / "sst2/dev.tsv", "sentence"),
    }
    for part, texts in sentences.items():
        encoded = tokenizer(texts, padding="max_length", truncation=True, max_length=tokens, return_tensors="pt")
        np.savez(folder / f"{part}.npz", **{key: encoded[key].numpy() for key in INPUTS})
    model = FirstOutput(kind.from_pretrained(source)).eval()
    example = tuple(encoded[key][:1] for key in INPUTS)
    torch.onnx.export(model, example, folder / f"{name}.onnx", input_names=INPUTS, verbose=False)
    print(f"wrote {folder}")


def main() -> None:
    """Reads the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder to write to")
    parser.add_argument("--model", choices=list(MODELS), action="append", help="default: all three")
    parser.add_argument("--glue", type=Path, help="a folder with train.tsv and dev.tsv of GLUE's SST-2")
    parser.add_argument("--tokens", type=int, default=128, help="the length to pad to (default: 128)")
    parser.add_argument("--calibration", type=int, default=500, help="the sentences to calibrate on (default: 500)")
    arguments = parser.parse_args()
    if arguments.glue is not None:
        write_sentences(arguments.glue, arguments.data / "sst2")
    if not (arguments.data / "sst2/dev.tsv").exists():
        parser.error(f"{arguments.data / 'sst2'} has no sentences; give --glue")
    for name in arguments.model or MODELS:
        export(name, arguments.data, arguments.tokens, arguments.calibration)


if __name__ == "__main__":
    main()
