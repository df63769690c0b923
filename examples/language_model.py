"""The exact loss and perplexity of a language model, beside torch's in float32 and bfloat16.

Needs `pip install torch transformers`, and downloads distilbert/distilgpt2 (Apache-2.0).
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import exactloss

MODEL = "distilbert/distilgpt2"
TEXT = (
    "A weather forecaster who says that rain is certain, on a day that stays dry, has made the "
    "worst mistake that a forecaster can make. Log loss charges an infinite price for it. Most "
    "programs quietly lower that price, because a computer cannot easily work with infinity, and "
    "so they sometimes prefer the wrong forecaster."
)


def main():
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids[0]
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(MODEL)(tokens[None]).logits[0, :-1]
    labels = tokens[1:]
    print(f"{len(labels)} tokens, {logits.shape[1]:,} classes")
    print(f"{'logits':10}{'by':7}{'loss in nats':24}{'perplexity':20}error in ulps")
    for name in ("float32", "bfloat16"):
        stored = logits.to(getattr(torch, name))
        exact = exactloss.softmax_cross_entropy(stored, labels)
        theirs = torch.nn.functional.cross_entropy(stored, labels)
        error = exact.ulp_error(theirs.item(), name)
        print(f"{name:10}{'exact':7}{exact:<24.20f}{exact.perplexity()}")
        print(f"{name:10}{'torch':7}{theirs.item():<24.20f}{theirs.exp().item():<20}{error:+.2f}")


if __name__ == "__main__":
    main()
