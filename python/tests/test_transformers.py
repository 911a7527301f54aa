"""Transformers as they come from Hugging Face and PyTorch, tiny and with random weights."""

import subprocess

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import comte
from support import COMMAND, assert_close, command, refused, run_encrypted, script

VOCABULARY, TOKENS, WIDTH, PADDING = 50, 6, 16, 1
SAMPLES, TESTED = 200, 8
ERROR = 0.05
# The default of 0.02 would leave every score near zero, and attention with nothing to do.
SIZES = dict(
    hidden_size=WIDTH, num_hidden_layers=1, num_attention_heads=2, intermediate_size=2 * WIDTH, initializer_range=0.2
)
TEXT = SIZES | dict(vocab_size=VOCABULARY, max_position_embeddings=12, bos_token_id=0, eos_token_id=2)


def sentences(*names, tokens=TOKENS):
    """What a tokenizer gives for pairs of sentences. The first has no padding, and the first to be tested has some."""
    generator = torch.Generator().manual_seed(0)
    lengths = torch.randint(2, tokens + 1, (SAMPLES + TESTED, 1), generator=generator)
    lengths[0], lengths[SAMPLES] = tokens, 3
    mask = torch.arange(tokens) < lengths
    encoded = {
        "input_ids": torch.randint(3, VOCABULARY, mask.shape, generator=generator).where(mask, PADDING),
        "token_type_ids": (mask & (torch.arange(tokens) >= lengths // 2)).long(),
        "attention_mask": mask.long(),
    }
    return transformers.BatchEncoding({name: encoded[name] for name in names or encoded})


def rows(inputs, chosen):
    return type(inputs)({name: values[chosen] for name, values in inputs.items()})


def tensors(module, inputs):
    with torch.no_grad():
        result = module(**inputs)
    return [
        part.numpy() for part in ([result] if torch.is_tensor(result) else result.values()) if torch.is_tensor(part)
    ]


def built(make):
    torch.manual_seed(0)
    return make().eval()


def compiled(module, inputs, **options):
    options = dict(client_steps=True, insecure_ring=10, target_error=ERROR) | options
    return comte.from_torch(module, calibrate=rows(inputs, slice(SAMPLES)), **options)


def distilbert():
    config = transformers.DistilBertConfig(**TEXT, hidden_dim=2 * WIDTH)
    return transformers.DistilBertForSequenceClassification(config)


def encoder():
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, activation="gelu", batch_first=True, norm_first=True)
    return nn.TransformerEncoder(layer, 1, enable_nested_tensor=False).requires_grad_(False)


def pictures():
    return {"pixel_values": torch.rand(SAMPLES + TESTED, 3, 8, 8)}


def vectors():
    is_padding = sentences().attention_mask == 0
    return {"src": torch.randn(*is_padding.shape, WIDTH), "src_key_padding_mask": is_padding}


def masked():
    return sentences("input_ids", "attention_mask")


class Wrapped(nn.Module):
    def __init__(self, model, body):
        super().__init__()
        self.model, self.body = model, body

    def forward(self, input_ids, attention_mask):
        return self.body(self.model, input_ids, attention_mask)


def mean_of_real_tokens(model, tokens, mask):
    return (model(tokens, mask)[0] * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def start_scores(model, tokens, mask):
    return model(tokens, mask).start_logits.masked_fill(mask == 0, -1e9)


def answering(finish):
    model = transformers.BertForQuestionAnswering(transformers.BertConfig(**TEXT))
    return Wrapped(model, lambda *arguments: finish(start_scores(*arguments)))


MODELS = {
    "mean": (lambda: Wrapped(transformers.BertModel(transformers.BertConfig(**TEXT)), mean_of_real_tokens), masked),
    "masked shares": (lambda: answering(lambda scores: scores.softmax(-1)), masked),
    "last real token": (
        lambda: transformers.GPT2ForSequenceClassification(transformers.GPT2Config(**TEXT, pad_token_id=PADDING)),
        masked,
    ),
    "bert": (lambda: transformers.BertModel(transformers.BertConfig(**TEXT)), sentences),
    "roberta": (lambda: transformers.RobertaForSequenceClassification(transformers.RobertaConfig(**TEXT)), masked),
    "gpt2": (lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**TEXT)), masked),
    "vit": (
        lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**SIZES, image_size=8, patch_size=4)),
        pictures,
    ),
    "encoder": (encoder, vectors),
}


# The encrypted tensors, if they are not the embeddings and one mask.
SENT = {"vit": 1, "mean": 3, "masked shares": 3, "last real token": 3}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_pytorchs_tensors_in_order(name):
    make, draw = MODELS[name]
    module, inputs = built(make), draw()
    program, tested = compiled(module, inputs), rows(inputs, slice(SAMPLES, None))
    found = program.simulate_many(**tested)
    for part, exact in zip(found if isinstance(found, tuple) else [found], tensors(module, tested), strict=True):
        assert_close(part[:, 0], exact, ERROR)
    assert sum(operation.kind == "input" for operation in program.operations) == SENT.get(name, 2)


def test_scores_with_a_masks_filling_get_a_warning():
    with pytest.warns(comte.AccuracyWarning, match="fill masked values with a number just below"):
        compiled(built(lambda: answering(lambda scores: scores.log_softmax(-1))), masked(), target_error=None)


def test_a_decoder_that_was_calibrated_with_some_padding_on_the_left_takes_any():
    def next_token(model, tokens, mask):
        return model(tokens, attention_mask=mask, position_ids=(mask.cumsum(-1) - 1).clamp(min=0)).logits[:, -1]

    module = built(lambda: Wrapped(transformers.GPT2LMHeadModel(transformers.GPT2Config(**TEXT)), next_token))
    on_the_left = {name: values.flip(1) for name, values in masked().items()}
    program = compiled(module, on_the_left)
    for sentence in rows(on_the_left, [SAMPLES]), rows(masked(), [SAMPLES]):
        assert_close(run_encrypted(program, **sentence), tensors(module, sentence)[0], ERROR)


def test_heads_that_are_large_enough_multiply_as_matrices_under_encryption():
    config = transformers.LlamaConfig(**TEXT | dict(hidden_size=48, initializer_range=0.1), num_key_value_heads=1)
    module, inputs = built(lambda: transformers.LlamaModel(config)), sentences("input_ids", "attention_mask", tokens=40)
    program, sentence = compiled(module, inputs, insecure_ring=12), rows(inputs, [SAMPLES + 1])
    assert "skewed" in program.explain()
    assert_close(run_encrypted(program, **sentence), tensors(module, sentence)[0], ERROR)


@pytest.fixture(scope="module")
def classifier():
    module = built(distilbert)
    return module, compiled(module, sentences()), rows(sentences(), [SAMPLES])


def test_a_sentence_is_classified_under_encryption(classifier):
    module, program, sentence = classifier
    assert_close(run_encrypted(program, **sentence), tensors(module, sentence)[0], ERROR)
    assert [port.name for port in program.client_spec().outputs] == ["logits"]
    assert f"a look-up table of {VOCABULARY} x {WIDTH} numbers" in program.report.shared


def test_a_client_needs_no_pytorch_and_sends_as_much_for_any_length(classifier):
    classifier[1].client_spec().save("model.client")
    printed = script("""
        import sys, comte
        client = comte.Client(comte.ClientSpec.load("model.client"))
        for mask in [1, 1, 0, 0, 0, 0], [1] * 6:
            print(len(client.encrypt(input_ids=[5] * 6, attention_mask=mask, token_type_ids=[0] * 6).to_bytes()))
        print("torch" in sys.modules)
    """)
    short, long, has_torch = printed.split()
    assert short == long and has_torch == "False"


def test_bad_input_is_refused_with_its_cause(classifier):
    module, program, sentence = classifier
    encrypt = comte.Client(program.client_spec()).encrypt
    with refused(
        comte.InputError, 'input "input_ids": the index 50 is outside the model\'s vocabulary of 50, at [0, 2]'
    ):
        encrypt(**sentence | {"input_ids": [[5, 5, VOCABULARY, 5, 5, 5]]})
    with refused(comte.InputError, "has shape [1, 4]; the model takes [1, 6], so pad or truncate it to 6"):
        encrypt(**rows(sentence, np.s_[:, :4]))
    with refused(comte.InputError, "without ['attention_mask']"):
        encrypt(input_ids=sentence["input_ids"], token_type_ids=sentence["token_type_ids"])
    with refused(comte.InputError, "unpack the mapping with **"):
        encrypt(sentence)
    with refused(comte.InputError, "of which ['offset_mapping'] is no input"):
        encrypt(**sentence, offset_mapping=[0])
    with pytest.raises(comte.UnsupportedError, match="pass client_steps=True.*shares a look-up table of 50 x 16"):
        compiled(module, sentences(), client_steps=False)


def test_a_sentence_that_leaves_the_ranges_is_refused(classifier):
    _, program, sentence = classifier
    empty = sentence | {"attention_mask": [[0] * TOKENS]}
    with refused(comte.RangeError, "Softmax"):
        program.simulate(**empty)
    with pytest.raises(comte.RangeError):
        run_encrypted(program, **empty)


@pytest.mark.filterwarnings("ignore")
def test_an_export_of_any_length_runs_from_python_and_through_a_server():
    module, inputs = built(lambda: Wrapped(distilbert(), lambda model, *arguments: model(*arguments).logits)), masked()
    calibration, sentence = rows(inputs, slice(SAMPLES)), rows(inputs, [SAMPLES])
    axes = {name: {0: "batch", 1: "tokens"} for name in inputs}
    example = tuple(rows(inputs, np.s_[:2, :4]).values())
    torch.onnx.export(module, example, "model.onnx", input_names=list(inputs), dynamic_axes=axes, dynamo=False)
    exact = tensors(module, sentence)[0]
    program = comte.from_onnx("model.onnx", calibration, client_steps=True, insecure_ring=10, target_error=ERROR)
    assert_close(program.simulate(**sentence), exact, ERROR)

    np.savez("calibration.npz", **calibration)
    np.savez_compressed("sentence.npz", **sentence)
    options = f"--input-shape 1,{TOKENS} --client-steps --insecure-ring 10 --target-error {ERROR}"
    command(*f"compile model.onnx --calibrate calibration.npz {options} -o model.comte".split())
    serving = [COMMAND, "serve", "model.comte", "--listen", "127.0.0.1:0", "--device", "cpu"]
    with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            command("query", url, "sentence.npz", "--keys", "keys", "--allow-insecure", "-o", "logits.npy")
        finally:
            server.kill()
    assert_close(np.load("logits.npy"), exact, ERROR)
