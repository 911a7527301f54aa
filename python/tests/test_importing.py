"""Programs from ONNX files and PyTorch modules."""

import numpy as np
import onnx.parser
import pytest
import torch
from torch import nn

import comte
from support import ROOT, assert_close, python_blocks, refused, run_encrypted, uniform

DEMO = ROOT / "crates/comte-cli/demo"


def onnx_file(signature, body):
    text = f'<ir_version: 8, opset_import: ["": 17]> model {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    return "model.onnx"


def test_the_manuals_cnn_goes_to_right_encrypted_predictions_in_ten_lines():
    torch.manual_seed(0)
    images, labels = torch.tensor(np.load(DEMO / "images.npy")), np.load(DEMO / "labels.npy")
    images = images.float().reshape(len(images), 1, 8, 8) / 16
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(36, 10)]
    net = nn.Sequential(*layers)
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(100):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(images), torch.tensor(labels).long()).backward()
        optimiser.step()

    example = python_blocks("docs/python.md", "PyTorch and ONNX")[0]
    exec(example, names := {"net": net, "train_images": images, "images": images[:3]})
    assert len(example.splitlines()) <= 10 and names["program"].report.security_bits == 128
    assert names["predictions"] == labels[:3].tolist()
    assert net.training


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.dropout = nn.Linear(3, 2, dtype=torch.float64), nn.Dropout()

    def forward(self, x, gate):
        return self.dropout(self.dense(x)) * torch.sigmoid(gate), x.sum(1)


def test_a_module_may_have_several_inputs_and_outputs():
    module, x, gate = Gated(), uniform((40, 3)), uniform((40, 2), 1)
    program = comte.from_torch(module, {"gate": gate, "x": x}, insecure_ring=7)
    expected = module.eval()(torch.tensor(x[:1]), torch.tensor(gate[:1]))
    for found, exact in zip(run_encrypted(program, x[0], gate=gate[0]), expected, strict=True):
        assert_close(found, exact.detach(), 1e-3)


def test_a_module_that_cannot_run_is_refused():
    class Rounding(nn.Module):
        def forward(self, x):
            return x.floor()

    with refused(comte.UnsupportedError, "Rounding: the model cannot run encrypted: Floor"):
        comte.from_torch(Rounding(), uniform((4, 3)))
    with refused(comte.InputError, "the module fails on [(1, 3)]"):
        comte.from_torch(nn.Linear(5, 2), uniform((4, 3)))


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)

    def forward(self, x):
        return self.norm(x) if x.sum() > 0 else -x


class Unexportable(nn.Module):
    def forward(self, x):
        return torch.special.zeta(x + 3, 2)


@pytest.fixture
def without_the_newer_exporter(monkeypatch):
    """It fails, as it does on BatchNorm in PyTorch 2.6."""
    export = torch.onnx.export

    def older_only(*arguments, dynamo, **keywords):
        if dynamo:
            raise RuntimeError("cannot convert")
        export(*arguments, dynamo=False, **keywords)

    monkeypatch.setattr(torch.onnx, "export", older_only)


def test_the_older_exporter_steps_in_but_never_for_a_branch_on_values(without_the_newer_exporter):
    module, x = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)), uniform((40, 3))
    program = comte.from_torch(module, x, insecure_ring=7)
    assert_close(program.simulate(x[0]), module.eval()(torch.tensor(x[:1]).float()).detach(), 1e-3)
    with refused(comte.UnsupportedError, "torch.where in place of a branch"):
        comte.from_torch(Branching(), x)


class Ignoring(nn.Module):
    def forward(self, kinds=None, x=None, shift=1):
        return {"moved": x + shift, "cache": None, "parts": (2 * x, x.sum(1))}


def test_optional_inputs_go_by_name_even_if_they_are_ignored(without_the_newer_exporter):
    x, kinds = uniform((40, 3)), np.zeros((40, 3), int)
    program = comte.from_torch(Ignoring(), {"x": x, "kinds": kinds}, insecure_ring=7)
    assert [port.name for port in program.client_spec().outputs] == ["moved", "parts_0", "parts_1"]
    for found, exact in zip(program.simulate(kinds[0], x[0]), [x[:1] + 1, 2 * x[:1], x[:1].sum(1)], strict=True):
        assert_close(found, exact, 1e-3)


def test_a_failed_export_names_its_own_cause():
    with refused(comte.UnsupportedError, "torch.where in place of a branch"):
        comte.from_torch(Branching(), uniform((4, 3)))
    with pytest.raises(comte.UnsupportedError, match="cannot export the module to ONNX .*zeta.*replace that operation"):
        comte.from_torch(Unexportable(), uniform((4, 3)))


class Indexing(nn.Module):
    def forward(self, x):
        y = x[:, 0].clone()
        y[:, :2] = 2 * y[:, :2]
        places = torch.tensor([[[0, 6, 6], [3, 1, 3]]])
        added = torch.zeros(1, 2, 7).scatter_add(2, places, y[:, :2, :3])
        products = torch.einsum("bij,bkj->bik", y, y).tril()
        angles = torch.tan(x[..., 0]) + torch.asin(x[..., 1] / 2) + torch.acos(x[..., 2] / 2)
        return nn.functional.adaptive_avg_pool2d(x, 3), y, y.gather(2, places), added, products, angles


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 3, batch_first=True, bidirectional=True)
        self.gru, self.rnn = nn.GRU(2, 3, num_layers=2, batch_first=True), nn.RNN(2, 3, batch_first=True)

    def forward(self, x):
        sequence, (_, memory) = self.lstm(x)
        return sequence, memory, self.gru(x)[1], self.rnn(x)[0][:, -1]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "kind, shape, exporter",
    [(Indexing, (1, 7, 7), "newer"), (Recurrent, (3, 2), "newer"), (Recurrent, (3, 2), "older")],
)
def test_constant_indices_and_recurrent_layers_give_pytorchs_results(kind, shape, exporter, request):
    if exporter == "older":
        request.getfixturevalue("without_the_newer_exporter")
    torch.manual_seed(0)
    module, x = kind(), uniform((40, *shape))
    program = comte.from_torch(module, x, insecure_ring=9, target_error=1e-2)
    for found, exact in zip(run_encrypted(program, x[0]), module(torch.tensor(x[:1]).float()), strict=True):
        assert_close(found, exact.detach(), 1e-2)


class Sentence(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 4), nn.Embedding(6, 4)
        self.norm, self.dense = nn.LayerNorm(4), nn.Linear(4, 2)

    def forward(self, tokens, mask):
        return (self.dense(self.norm(self.words(tokens) + self.places(torch.arange(6)))) * mask[..., None]).sum(1)


def test_the_client_looks_up_tokens_if_the_owner_agrees():
    rng, module = np.random.default_rng(0), Sentence()
    tokens, mask = torch.tensor(rng.integers(50, size=(40, 6))), torch.tensor(rng.integers(2, size=(40, 6)))
    with pytest.raises(comte.UnsupportedError, match="pass client_steps=True.*shares a look-up table of 50 x 4"):
        comte.from_torch(module, (tokens, mask))
    program = comte.from_torch(module, (tokens, mask), client_steps=True, insecure_ring=7)
    assert "polynomial" not in [operation.kind for operation in program.operations]
    assert_close(run_encrypted(program, tokens[0], mask[0]), module(tokens[:1], mask[:1]).detach(), 1e-3)
    with refused(comte.InputError, 'input "tokens": the index 50 is outside'):
        program.simulate([50] * 6, mask[0])
    with refused(comte.InputError, "give one array for each"):
        comte.Client(program.client_spec()).encrypt(mask=mask[0])


def test_the_layers_of_traced_functions_are_pytorchs():
    x, kernel, functional = torch.tensor(uniform((2, 4, 7, 6))), torch.tensor(uniform((6, 2, 3, 2), 1)), nn.functional
    window = {"stride": (2, 1), "padding": (1, 0)}
    expected = functional.conv2d(x, kernel, dilation=2, groups=2, **window)
    assert_close(comte.conv(x, kernel, dilation=2, **window), expected, 1e-12)
    assert_close(comte.average_pool(x, 3, **window), functional.avg_pool2d(x, 3, **window), 1e-12)
    assert_close(comte.max_pool(x, 3, **window), functional.max_pool2d(x, 3, **window), 1e-12)


def test_an_onnx_network_reads_digits():
    program = comte.from_onnx(DEMO / "digits.onnx", calibrate=np.load(DEMO / "calibration.npy"), insecure_ring=10)
    images, labels = np.load(DEMO / "images.npy"), np.load(DEMO / "labels.npy")
    assert (program.simulate_many(images).argmax(-1).ravel() == labels).mean() >= 0.95
    assert run_encrypted(program, images[0]).argmax() == labels[0]


def test_open_shapes_are_given_and_classes_are_integers():
    path = onnx_file("(float[N,M] x) => (int64[N] y)", "y = ArgMax<axis=1, keepdims=0>(x)")
    found = run_encrypted(comte.from_onnx(path, shapes=[(1, 3)], bounds=(0, 9), insecure_ring=7), [1, 7, 2])
    assert found.dtype == np.int64 and found.tolist() == [1]


def test_one_error_lists_every_unsupported_node():
    path = onnx_file("(float[3] x) => (float[3] y)", "a = Floor(x) b = Ceil(x) c = Round(x) y = Sum(a, b, c)")
    with pytest.raises(comte.UnsupportedError, match="Floor.*Ceil.*Round"):
        comte.from_onnx(path, bounds=(0, 1))
    with refused(comte.Error, "nodes"):
        comte.from_onnx(path, bounds=(0, 1), max_nodes=2)
    with refused(comte.FileError, "absent.onnx"):
        comte.from_onnx("absent.onnx", bounds=(0, 1))
