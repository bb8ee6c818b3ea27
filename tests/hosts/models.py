"""GPT-2 and MiniLM through `transformers`, with and without matloom. It downloads both models."""

import torch
import transformers

import matloom
from matloom._accelerate import report

TEXTS = ["Matrix multiplication is the workhorse of", "A loom weaves rows and columns into cloth."]


def gpt2(name="openai-community/gpt2"):
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(TEXTS[0], return_tensors="pt")
    yield lambda: model(**prompt).logits
    yield lambda: model.generate(**prompt, max_new_tokens=20, do_sample=False, pad_token_id=0)


def minilm(name="sentence-transformers/all-MiniLM-L6-v2"):
    model = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batch = tokenizer(TEXTS * 8, padding=True, return_tensors="pt")
    yield lambda: model(**batch).last_hidden_state


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for call in *gpt2(), *minilm():
        expected = call()
        for claims_all in False, True:
            matloom._core.hooks.claim_all(claims_all)
            report.start()
            with matloom.accelerate():
                torch.testing.assert_close(call(), expected, rtol=1e-4, atol=1e-4)
            print(report.text().splitlines()[0])
