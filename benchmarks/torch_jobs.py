"""The networks of examples/crf_tagger.py and examples/pronounce.py in PyTorch.

Each starts from a dflow model's weights, and takes strings as dflow does.
"""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import fitting
import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn
from torchcrf import CRF

import dflow as d

Rows = Sequence[Sequence[str]]


def _options(model: d.Model, name: str) -> Any:
    nodes = json.loads(model.blueprint.to_json())["nodes"]
    return next(node["options"] for node in nodes if node["name"] == name)


def _index(names: Sequence[str], first: int = 1) -> dict[str, int]:
    return {name: at for at, name in enumerate(names, first)}


def _encode(rows: Rows, index: dict[str, int]) -> tuple[Any, Any]:
    """Padded ids, and lengths."""
    lengths = np.array([len(row) for row in rows])
    ids = np.zeros((len(rows), lengths.max()), np.int64)
    ids[np.arange(ids.shape[1]) < lengths[:, None]] = [index.get(x, 0) for r in rows for x in r]
    return torch.from_numpy(ids), torch.from_numpy(lengths)


def _holding(model: d.Model, renamed: dict[str, str], **modules: Any) -> Any:
    whole = nn.ModuleDict(modules)
    params = {renamed.get(name, name): torch.tensor(each) for name, each in model.params.items()}
    whole.load_state_dict(params)
    return whole


def _fit(
    module: Any,
    loss: Callable[[Any], Any],
    lengths: Any,
    size: int,
    rate: float,
    epochs: int,
    seed: int,
) -> None:
    """`loss` takes the numbers of some rows, longest first."""
    torch.manual_seed(seed)
    random, updates = np.random.default_rng(seed), epochs * math.ceil(len(lengths) / size)
    optimizer = torch.optim.Adam(module.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
    module.train()
    for _ in range(epochs):
        for rows in fitting.batches(lengths.numpy(), size, random):
            optimizer.zero_grad()
            loss(torch.tensor(rows)).backward()
            nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    module.eval()


class Tagger:
    """It packs its sequences, and spells each different word of a batch only once."""

    def __init__(self, model: d.Model) -> None:
        self.tags = model.labels
        self.lower = _index(_options(model, "word_feature")["vocabulary"])
        self.letters = _index(_options(model, "characters")["vocabulary"])
        spelling = {"embedding": nn.Embedding(len(self.letters) + 1, 32)}
        self.module = _holding(
            model,
            {"crf.start": "crf.start_transitions", "crf.end": "crf.end_transitions"},
            embedding=nn.Embedding(len(self.lower) + 1, 64),
            spelling=nn.ModuleDict({**spelling, "lstm": nn.LSTM(32, 32, bidirectional=True)}),
            lstm=nn.LSTM(128, 100, bidirectional=True),
            dense=nn.Linear(200, len(self.tags)),
            crf=CRF(len(self.tags)),
        )
        # What is forbidden starts so low that it has no gradient, and stays there.
        for place in _options(model, "crf")["forbidden"] or ():
            before, tag = divmod(place, len(self.tags))
            moves = [*self.module.crf.transitions.data, self.module.crf.start_transitions.data]
            moves[before][tag] = -1e4

    def _reader(self, x: Rows) -> tuple[Callable[[Any], tuple[Any, Any]], Any]:
        """A function from some rows' numbers to their padded scores and mask, and the lengths."""
        words = list(dict.fromkeys(word for row in x for word in row))
        ids, lengths = _encode(x, _index(words, 0))
        lower = torch.tensor([self.lower.get(word.lower(), 0) for word in words])
        clipped = [word if len(word) <= 32 else word[:16] + word[-16:] for word in words]
        letters, sizes = _encode(clipped, self.letters)
        module = self.module

        def scores(rows: Any) -> tuple[Any, Any]:
            packed = rnn.pack_padded_sequence(ids[rows], lengths[rows], True)
            distinct, places = packed.data.unique(return_inverse=True)
            spelled = rnn.pack_padded_sequence(letters[distinct], sizes[distinct], True, False)
            spelled = spelled._replace(data=module.spelling.embedding(spelled.data))
            spelling = torch.cat(list(module.spelling.lstm(spelled)[1][0]), 1)[places]
            known = lower[packed.data] * (torch.rand(len(places)) >= 0.4 * module.training)
            joined = torch.cat([module.embedding(known), spelling], 1)
            hidden = module.lstm(
                packed._replace(data=functional.dropout(joined, 0.3, module.training))
            )[0]
            each = module.dense(functional.dropout(hidden.data, 0.3, module.training))
            padded = rnn.pad_packed_sequence(packed._replace(data=each))[0]
            return padded, torch.arange(len(padded))[:, None] < lengths[rows]

        return scores, lengths

    def fit(self, x: Rows, y: Rows, size: int, rate: float, epochs: int, seed: int) -> None:
        (scores, lengths), (tags, _) = self._reader(x), _encode(y, _index(self.tags, 0))

        def loss(rows: Any) -> Any:
            padded, mask = scores(rows)
            return -self.module.crf(padded, tags[rows, : len(mask)].T, mask, "token_mean")

        _fit(self.module, loss, lengths, size, rate, epochs, seed)

    def classify(self, x: Rows) -> list[list[str]]:
        """The best path by Viterbi's algorithm, for whole batches, which pytorch-crf's is not."""
        (scores, lengths), crf = self._reader(x), self.module.eval().crf
        found: dict[int, Any] = {}
        with torch.inference_mode():
            for rows in lengths.argsort(descending=True).split(256):
                padded, mask = scores(rows)
                best, pointers = crf.start_transitions + padded[0], []
                stay = torch.arange(len(self.tags))
                for step, live in zip(padded[1:], mask[1:, :, None], strict=True):
                    top, before = (best[:, :, None] + crf.transitions).max(1)
                    best = torch.where(live, top + step, best)
                    pointers.append(torch.where(live, before, stay))
                path = [(best + crf.end_transitions).argmax(1, keepdim=True)]
                for before in reversed(pointers):
                    path.append(before.gather(1, path[-1]))
                found.update(zip(rows.tolist(), torch.cat(path[::-1], 1).tolist(), strict=True))
        return [[self.tags[tag] for tag in found[at][: len(row)]] for at, row in enumerate(x)]


class Pronouncer:
    """Its decoder takes the input's product out of the loop, and searches for a whole batch."""

    def __init__(self, model: d.Model) -> None:
        self.labels, width = model.labels, len(model.params["memory.bias"])
        self.letters = _index(_options(model, "letters")["vocabulary"])
        self.sounds = _index(_options(model, "sounds")["vocabulary"])
        cell = {"input": nn.Linear(64, 4 * width), "hidden": nn.Linear(2 * width, 4 * width)}
        self.module = _holding(
            model,
            {},
            letter_table=nn.Embedding(len(self.letters) + 1, 64),
            encoder=nn.LSTM(64, width, bidirectional=True),
            memory=nn.Linear(2 * width, width),
            bridge=nn.Linear(2 * width, width),
            sound_table=nn.Embedding(len(self.sounds) + 1, 64),
            decoder=nn.ModuleDict(cell),
            head=nn.Linear(2 * width, len(self.labels)),
        )

    def _encoded(self, letters: Any, lengths: Any) -> tuple[Any, Any, Any, Any]:
        """The memory, its mask, and the first state, each with an axis for the beam."""
        module, packed = self.module, rnn.pack_padded_sequence(letters, lengths, True)
        steps, (last, _) = module.encoder(packed._replace(data=module.letter_table(packed.data)))
        memory = rnn.pad_packed_sequence(packed._replace(data=module.memory(steps.data)), True)[0]
        hidden = torch.arange(memory.shape[1]) >= lengths[:, None, None]
        h = module.bridge(torch.cat(list(last), 1)).tanh()[:, None]
        return (
            memory,
            torch.where(hidden, -math.inf, 0.0),
            functional.pad(h, (0, h.shape[2])),
            0 * h,
        )

    def _step(self, given: Any, both: Any, c: Any, memory: Any, mask: Any) -> tuple[Any, Any]:
        i, f, g, o = (given + self.module.decoder.hidden(both)).chunk(4, 2)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        weights = torch.baddbmm(mask, h, memory.mT, alpha=h.shape[2] ** -0.5).softmax(2)
        return torch.cat([h, weights @ memory], 2), c

    def fit(self, words: Rows, ways: Rows, size: int, rate: float, epochs: int, seed: int) -> None:
        module, (letters, lengths) = self.module, _encode(words, self.letters)
        sounds, steps = _encode([[*way, self.labels[0]] for way in ways], _index(self.labels, 0))
        before = functional.pad(sounds, (1, -1)) + 1  # The start token stands where the end does.

        def loss(rows: Any) -> Any:
            memory, mask, both, c = self._encoded(letters[rows], lengths[rows])
            real, outputs = torch.arange(int(steps[rows].max())) < steps[rows, None], []
            embedded = module.sound_table(before[rows, : real.shape[1]])
            for given in module.decoder.input(embedded).split(1, 1):
                both, c = self._step(given, both, c, memory, mask)
                outputs.append(both)
            scores = module.head(torch.cat(outputs, 1)[real])
            return functional.cross_entropy(scores, sounds[rows, : real.shape[1]][real])

        _fit(module, loss, lengths, size, rate, epochs, seed)

    def pronounce(self, words: Rows, beam: int, max_steps: int) -> list[list[str]]:
        letters, lengths = _encode(words, self.letters)
        found: dict[int, Any] = {}
        with torch.inference_mode():
            for rows in lengths.argsort(descending=True).split(256):
                paths = self._search(*self._encoded(letters[rows], lengths[rows]), beam, max_steps)
                found.update(zip(rows.tolist(), paths.tolist(), strict=True))
        return [[self.labels[each] for each in found[at] if each] for at in range(len(words))]

    def _search(self, memory: Any, mask: Any, both: Any, c: Any, beam: int, max_steps: int) -> Any:
        """Each row's best path. A row leaves the batch when none of its live paths can win."""
        module, count = self.module, len(memory)
        rows, best = torch.arange(count), torch.full((count,), -math.inf)
        results = torch.zeros(count, max_steps, dtype=torch.long)
        paths, totals = results[:, None], torch.zeros(count, 1)
        tokens = torch.zeros(count, 1, dtype=torch.long)
        for step in range(max_steps):
            given = module.decoder.input(module.sound_table(tokens + 1))
            both, c = self._step(given, both, c, memory, mask)
            totals, chosen = (
                (totals[..., None] + module.head(both).log_softmax(2)).flatten(1).topk(beam)
            )
            parents, tokens = chosen // len(self.labels), chosen % len(self.labels)
            own = torch.arange(len(rows))[:, None]
            both, c, paths = both[own, parents], c[own, parents], paths[own, parents]
            paths[..., step] = tokens
            ended = (tokens == 0) | (step == max_steps - 1)
            top, which = totals.masked_fill(~ended, -math.inf).max(1)
            better = top > best
            results[rows[better]] = paths[better, which[better]]
            best, totals = best.maximum(top), totals.masked_fill(ended, -math.inf)
            live = totals.amax(1) > best
            if not live.any():
                break
            if not live.all():
                kept = rows, best, memory, mask, both, c, paths, totals, tokens
                rows, best, memory, mask, both, c, paths, totals, tokens = (x[live] for x in kept)
        return results
