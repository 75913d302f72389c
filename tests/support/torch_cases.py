"""PyTorch modules as people write them. A case is a forward function, with the parts it uses."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

FIRST = {"batch_first": True}
BOTH = {"batch_first": True, "bidirectional": True}
CASES = {}


class Case(NamedTuple):
    """axes: of the input, and then of the output. "i" is time for ids, and "l" adds lengths."""

    forward: object
    axes: str
    parts: dict

    def build(self):
        torch.manual_seed(0)
        module = type(self.forward.__name__, (nn.Module,), {"forward": self.forward})()
        for name, make in self.parts.items():
            module.add_module(name, make())
        for tensor in module.state_dict().values():
            if tensor.is_floating_point() and tensor.ndim == 1:
                tensor.uniform_(0.2, 0.9)
        return module.eval()

    def draw(self, random, lengths):
        """A row of each length, as dflow takes it."""
        axes = self.axes.split()[0]
        if "i" in axes:
            return [random.integers(9, size=length) for length in lengths]
        width = 3 if "w" in axes else 1
        return [random.standard_normal((length, width), np.float32) for length in lengths]

    def arguments(self, rows):
        """What the module takes, for rows of equal length."""
        axes = self.axes.split()[0]
        letters = axes.strip("l").replace("i", "t")
        x = np.array(rows)[..., None] if "i" in axes else np.array(rows)
        x = torch.tensor(np.einsum(f"btw->{letters}", x))
        return (x, torch.tensor([len(row) for row in rows])) if "l" in axes else (x,)


def case(axes, **parts):
    """Each part is a class and its arguments, which may end in a dict of options."""

    def maker(kind, *arguments):
        if arguments and isinstance(arguments[-1], dict):
            return partial(kind, *arguments[:-1], **arguments[-1])
        return partial(kind, *arguments)

    def register(forward):
        CASES[forward.__name__] = Case(forward, axes, {k: maker(*v) for k, v in parts.items()})
        return forward

    return register


@case("bi btw", words=(nn.Embedding, 9, 3), rnn=(nn.LSTM, 3, 5, BOTH), head=(nn.Linear, 10, 2))
def tagger(self, x):
    return self.head(self.rnn(self.words(x))[0])


@case("btw bw", rnn=(nn.GRU, 3, 5, 2, FIRST), head=(nn.Linear, 5, 2))
def last_step(self, x):
    out, _ = self.rnn(x)
    return self.head(out[:, -1])


@case("btw bw", conv=(nn.Conv1d, 3, 4, 3, 1, 1), rnn=(nn.LSTM, 4, 5, FIRST), head=(nn.Linear, 5, 2))
def convolution(self, x):
    _, (h_n, _) = self.rnn(F.relu(self.conv(x.transpose(1, 2))).transpose(1, 2))
    return self.head(h_n[-1])


@case("btw bw", rnn=(nn.RNN, 3, 5, FIRST), norm=(nn.LayerNorm, 5), head=(nn.Linear, 5, 2))
def normalised(self, x):
    return F.log_softmax(self.head(self.norm(self.rnn(x)[0]).mean(dim=1)), dim=-1)


@case("btwl btw", rnn=(nn.LSTM, 3, 5, BOTH), head=(nn.Linear, 10, 2))
def packed(self, x, lengths):
    out, _ = self.rnn(pack_padded_sequence(x, lengths.cpu(), True, enforce_sorted=False))
    return self.head(pad_packed_sequence(out, batch_first=True)[0]).softmax(-1)


@case("btwl bw", rnn=(nn.GRU, 3, 5, 2, BOTH), head=(nn.Linear, 10, 2))
def packed_state(self, x, lengths):
    _, h = self.rnn(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
    return self.head(torch.cat((h[-2, :, :], h[-1, :, :]), dim=1))


@case("btwl bw", rnn=(nn.GRU, 3, 4, FIRST))
def by_length(self, x, lengths):
    out, _ = self.rnn(x)
    real = (torch.arange(x.size(1)) < lengths[:, None]).unsqueeze(-1)
    mean = (out * real).sum(1) / lengths[:, None]
    peak = out.masked_fill(~real, float("-inf")).max(dim=1).values
    picked = out.gather(1, (lengths - 1).view(-1, 1, 1).expand(-1, 1, 4)).squeeze(1)
    return torch.cat([out[torch.arange(x.size(0)), lengths - 1], mean, peak, picked], -1)


@case(
    "ib tbw",
    words=(nn.Embedding, 9, 3),
    drop=(nn.Dropout, 0.3),
    rnn=(nn.LSTM, 3, 6, 2, {"proj_size": 4, "dropout": 0.2}),
    head=(nn.Linear, 4, 9),
)
def language_model(self, x):
    out, _ = self.rnn(self.drop(self.words(x)))
    steps, rows, width = out.shape
    return self.head(self.drop(out).contiguous().view(-1, width)).view(steps, rows, -1)


@case("tbw bw", rnn=(nn.LSTM, 3, 4, 2, {"bias": False, "bidirectional": True}))
def no_bias(self, x):
    zeros = torch.zeros(4, x.size(1), 4).to(x.device)
    out, (h, _) = self.rnn(x, (zeros, x.new_zeros(zeros.shape)))
    return h.view(2, 2, -1, 4)[-1].sum(0) + out[-1, :, 4:] * out[0, ..., :4]


@case("btw btw", rnn=(nn.RNN, 3, 3, 1, "relu", BOTH), gate=(nn.Linear, 3, 1, False))
def joined(self, x):
    forward, backward = self.rnn(x)[0].chunk(2, dim=-1)
    share = torch.sigmoid(self.gate(x))
    y = share * (forward + backward) / 2
    y += (1 - share) * x.flip(1) - self.gate(forward)
    return F.gelu(y, approximate="tanh").clamp(-0.1, 0.8)


@case(
    "bwt bw",
    wide=(nn.Conv1d, 3, 4, 3, {"padding": 4, "dilation": 2}),
    norm=(nn.BatchNorm1d, 4),
    causal=(nn.Conv1d, 4, 4, 2),
    skip=(nn.Conv1d, 4, 5, 3, 2, 1),
    pool=(nn.AdaptiveAvgPool1d, 1),
)
def temporal(self, x):
    y = F.leaky_relu(self.norm(self.wide(x)[:, :, :-4]), 0.2)
    return self.pool(self.skip(y + self.causal(F.pad(y, (1, 0))))).flatten(1)


@case("btw btw", encoder=(nn.LSTM, 3, 4, 2, FIRST), decoder=(nn.LSTM, 4, 4, 2, FIRST))
def autoencoder(self, x):
    out, state = self.encoder(x)
    return self.decoder(out[:, -1:].repeat(1, x.shape[1], 1).relu() + 1, state)[0]


@case("btw btw", bridge=(nn.Linear, 3, 4), rnn=(nn.GRU, 3, 4, FIRST), norm=(nn.RMSNorm, 4))
def computed_state(self, x):
    return self.norm(self.rnn(x, torch.tanh(self.bridge(x[:, 0])).unsqueeze(0))[0])


@case("btw bw", rnn=(nn.GRU, 3, 4, FIRST))
def unit_length(self, x):
    y = self.rnn(x)[1].squeeze(0)
    return torch.cat([y / torch.norm(y, dim=1, keepdim=True), F.normalize(y + 1)], 1)


@case("btw btw", one=(nn.LSTMCell, 3, 4), two=(nn.GRUCell, 4, 5), head=(nn.Linear, 5, 2))
def looped_cells(self, x):
    h = c = torch.zeros(len(x), 4)
    top, outputs = None, []
    for step in range(x.size(1)):
        h, c = self.one(x[:, step], (h, c))
        top = self.two(h, top)
        outputs.append(self.head(top))
    return torch.stack(outputs, dim=1)


@case("tbw bw", ahead=(nn.RNNCell, 3, 4), back=(nn.GRUCell, 3, 2, False))
def looped_both_ways(self, x):
    ahead = back = None
    for early, late in zip(x, reversed(x.unbind()), strict=True):
        ahead, back = self.ahead(early, ahead), self.back(late, back)
    return torch.cat([ahead, back], 1)


@case("i tw", words=(nn.Embedding, 9, 3), rnn=(nn.LSTM, 3, 4))
def one_sentence(self, x):
    out, _ = self.rnn(self.words(x).view(len(x), 1, -1))
    return F.log_softmax(out.view(len(x), -1), dim=1)


@case("bt bw", rnn=(nn.GRU, 1, 4, FIRST))
def one_series(self, x):
    return self.rnn(x.unsqueeze(-1))[0][:, -1, :].squeeze()
