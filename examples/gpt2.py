"""Converts a real GPT-2, and prints its speed, memory, perplexity and text beside the original's.

It needs `transformers`, which downloads the model on the first run.
"""

import argparse
import codecs
import contextlib
import copy
import importlib
import statistics
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import matloom.torch


def megabytes(model: Any) -> float:
    """A tied weight counts twice after `convert`, since the embedding keeps the original."""
    packed = [x for x in model.modules() if hasattr(x, "packed")]
    stand_ins = {id(x.weight) for x in packed}
    others = [x for x in model.parameters() if id(x) not in stand_ins]
    return float(sum(x.nbytes for x in (*others, *(x.packed for x in packed))) / 1e6)


def default_text() -> str:
    """The Zen of Python, which every Python has."""
    with contextlib.redirect_stdout(None):
        return codecs.decode(importlib.import_module("this").s, "rot13")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2", help="a name or a folder")
    parser.add_argument("--prompt", default="The best way to multiply two matrices is")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--text", type=Path, help="a file whose start gives the perplexity")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    original = transformers.AutoModelForCausalLM.from_pretrained(options.model).eval()
    prompt = tokenizer(options.prompt, return_tensors="pt")
    text = options.text.read_text("utf-8-sig") if options.text else default_text()
    ids = tokenizer(text, return_tensors="pt", truncation=True).input_ids
    length = {"min_new_tokens": options.tokens, "max_new_tokens": options.tokens}

    print("weights   activations  tokens/s     MB  perplexity  text")
    settings: list[tuple[str, Any]] = [(x, "full") for x in ("original", "packed", "int8", "int4")]
    settings += [("int8", "int8"), ("int4", "int8")]
    for name, precision in settings:
        model = copy.deepcopy(original)
        if name != "original":
            # Four bits would ruin the layer that scores the tokens, and rounded inputs harm it.
            quantize: Any = None if name == "packed" else name
            matloom.torch.convert(model.get_output_embeddings(), quantize and "int8")
            matloom.torch.convert(model.base_model, quantize, precision=precision)
        with torch.inference_mode():
            logits = model(ids).logits[0, :-1]
            perplexity = torch.nn.functional.cross_entropy(logits, ids[0, 1:]).exp()
            write = partial(model.generate, **prompt, **length, pad_token_id=tokenizer.eos_token_id)
            output = write()
            speed = options.tokens / statistics.median(timeit.repeat(write, number=1, repeat=5))
        written = tokenizer.decode(output[0, -options.tokens :])
        figures = f"{speed:8.1f} {megabytes(model):6.0f} {perplexity:11.2f}"
        print(f"{name:9} {precision:12} {figures}  {written!r}")


if __name__ == "__main__":
    main()
