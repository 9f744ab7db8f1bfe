"""GPT-2's tokenizer, a byte-pair encoding: text starts as bytes, and neighbours are merged in a learned order."""

import itertools
import json
import re
from pathlib import Path

# Merges stay within a contraction, a word, a number, a run of punctuation or a run of spaces.
PIECES = re.compile(r"'(?:[stmd]|re|ve|ll)| ?[^\W\d_]+| ?\d+| ?(?:[^\s\w]|_)+|\s+(?!\S)|\s+")

# The files spell each byte as one visible character: itself if it is one, and otherwise a stand-in from 256 up.
_stand_ins = itertools.count(256)
CHARACTERS = [chr(byte if chr(byte).isprintable() and byte != ord(" ") else next(_stand_ins)) for byte in range(256)]


class Tokenizer:
    """Without a vocabulary and merges, each byte is a token."""

    def __init__(self, vocabulary=CHARACTERS, merges=()):
        self.vocabulary = list(vocabulary)
        self.tokens = {spelling: token for token, spelling in enumerate(vocabulary)}
        self.ranks = {pair: rank for rank, pair in enumerate(merges)}

    @classmethod
    def from_files(cls, vocab_json, merges_txt):
        tokens = json.loads(Path(vocab_json).read_text("utf-8"))
        lines = Path(merges_txt).read_text("utf-8").splitlines()[1:]  # The first gives the format's version.
        return cls(sorted(tokens, key=tokens.get), [tuple(line.split()) for line in lines])

    def encode(self, text):
        return [self.tokens[part] for piece in PIECES.findall(text) for part in self._merged(piece)]

    def decode(self, tokens):
        spelling = "".join(self.vocabulary[token] for token in tokens)
        return bytes(map(CHARACTERS.index, spelling)).decode(errors="replace")

    def _merged(self, piece):
        parts = [CHARACTERS[byte] for byte in piece.encode()]
        while found := [
            (self.ranks[pair], i) for i, pair in enumerate(itertools.pairwise(parts)) if pair in self.ranks
        ]:
            _, i = min(found)
            parts[i : i + 2] = [parts[i] + parts[i + 1]]
        return parts
