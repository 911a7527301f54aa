"""Finds the sentiment of an encrypted sentence, with DistilBERT as it comes from Hugging Face."""

import argparse
from pathlib import Path
from typing import Any

from transformers import AutoModelForSequenceClassification, AutoTokenizer

import comte

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("calibration", type=Path, help="a few hundred typical sentences, one a line, that are no secret")
parser.add_argument("sentence", nargs="?", default="a quietly moving film")
parser.add_argument("--tokens", type=int, default=128, help="the length to pad to (default: 128)")
parser.add_argument("--simulate", action="store_true", help="run on plain numbers, with no keys")
arguments = parser.parse_args()

name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSequenceClassification.from_pretrained(name)


def encode(texts: list[str]) -> Any:
    """Pads every sentence to one length, so that the server cannot tell them apart."""
    return tokenizer(texts, padding="max_length", truncation=True, max_length=arguments.tokens, return_tensors="pt")


# The model's owner agrees that clients look up the tokens, and so get the table of embeddings.
sentences = arguments.calibration.read_text(encoding="utf-8").splitlines()
program = comte.from_torch(model, calibrate=encode(sentences), client_steps=True)
print(program)

inputs = encode([arguments.sentence])
if arguments.simulate:
    logits = program.simulate(**inputs)
else:
    client = comte.Client(program.client_spec())
    server = comte.Server(program, client.evaluation_keys())
    logits = client.decrypt(server.run(client.encrypt(**inputs)))

print(f"{model.config.id2label[int(logits.argmax())]}: {logits[0].round(2)}")
print(f"the plain model gives {model(**inputs).logits[0].detach().numpy().round(2)}")
