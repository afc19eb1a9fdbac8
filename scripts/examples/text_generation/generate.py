"""Generate text from a folder that export.py wrote. It needs tvmscript-tx and `tokenizers` 1.0 or later."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np

import tvmscript_tx as tx

Step = Callable[..., tuple[np.ndarray, ...]]


def load_model(folder: Path) -> tuple[Step, list[np.ndarray]]:
    """The compiled step, and its cache for a text of no tokens."""
    module = tx.load(folder / "model.py").Module
    step = tx.compile(module, weights=folder / "weights.safetensors")["main"]
    cache = []
    for parameter in module["main"].params[1 : int(module["main"].attrs["num_input"])]:
        batch, heads, _, width = parameter.ty.shape
        cache.append(np.empty((int(batch), int(heads), 0, int(width)), "float32"))
    return step, cache


def generate(
    step: Step, cache: list[np.ndarray], prompt: list[int], end_tokens: Collection[int], limit: int
) -> Iterator[int]:
    """Up to `limit` tokens, each the likeliest. The first call takes the whole prompt, and the others one token."""
    tokens = prompt
    for _ in range(limit):
        logits, *cache = step(np.array([tokens], "int64"), *cache)
        token = int(logits.argmax())
        if token in end_tokens:
            return
        yield token
        tokens = [token]


def main() -> None:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what export.py wrote")
    parser.add_argument("prompt")
    parser.add_argument("--max-tokens", type=int, default=200, help="the longest answer (default: %(default)s)")
    arguments = parser.parse_args()
    folder = arguments.folder
    if not (folder / "generation.json").is_file():
        parser.error(f"{folder} has no generation.json: write the folder with export.py")

    settings = json.loads((folder / "generation.json").read_text(encoding="utf-8"))
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    text = settings["template"].replace("{prompt}", arguments.prompt)
    prompt = tokenizer.encode(text, add_special_tokens=settings["add_special_tokens"]).ids
    room = settings["context_length"] - len(prompt)
    if not prompt or room < 1:
        parser.error(f"the prompt has {len(prompt)} tokens; the model takes 1 to {settings['context_length'] - 1}")

    step, cache = load_model(folder)
    # A token may hold only part of a character, so the decoder keeps a state.
    decoder = tokenizer.decode_stream(prompt)
    times = [time.perf_counter()]
    for token in generate(step, cache, prompt, settings["end_tokens"], min(arguments.max_tokens, room)):
        times.append(time.perf_counter())
        print(decoder.step(token) or "", end="", flush=True)
    print(flush=True)
    if len(times) > 2:
        first, rate = times[1] - times[0], (len(times) - 2) / (times[-1] - times[1])
        print(f"{len(prompt)} tokens read in {first:.2f} s; {rate:.0f} written a second", file=sys.stderr)


if __name__ == "__main__":
    main()
