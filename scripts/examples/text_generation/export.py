"""Import a causal language model with TVM, and write the folder that generate.py runs.

Run it in TVM's environment, which docs/importing-models.md sets up. The folder holds:

    model.py             the Relax module: main(tokens, *cache, *weights) -> (logits, *cache)
    weights.safetensors  the weights, by the names of their parameters
    tokenizer.json       for the `tokenizers` library
    generation.json      the text around a prompt, the tokens that end an answer, and the longest text
"""

import argparse
import json
from pathlib import Path

import torch
import transformers
from safetensors.numpy import save_file
from tvm import IRModule, relax
from tvm.relax.frontend.torch import from_exported_program


class Step(torch.nn.Module):
    """Takes new tokens, and each layer's keys and values of the earlier ones.

    Gives the logits of the token that follows, and the longer keys and values.
    """

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, cache: list[torch.Tensor]) -> list[torch.Tensor]:
        past = transformers.DynamicCache()
        for keys, values in zip(cache[::2], cache[1::2]):
            layer = transformers.cache_utils.DynamicLayer()
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
            past.layers.append(layer)
        earlier, new = cache[0].shape[2], tokens.shape[1]
        positions = torch.arange(earlier, earlier + new)
        mask = torch.where(torch.arange(earlier + new) <= positions[:, None], 0.0, torch.finfo().min)
        logits = self.model(
            input_ids=tokens,
            position_ids=positions[None],
            attention_mask=mask[None, None],
            past_key_values=past,
            logits_to_keep=1,
        ).logits
        return [logits, *flatten_cache(past)]


def flatten_cache(cache: transformers.Cache) -> list[torch.Tensor]:
    return [tensor.contiguous() for layer in cache.layers for tensor in (layer.keys, layer.values)]


def import_model(model: transformers.PreTrainedModel) -> IRModule:
    # PyTorch takes a size of 0 or 1 in an example for a constant, and equal sizes for one size.
    tokens, earlier = torch.zeros(1, 5, dtype=torch.int64), torch.zeros(1, 7, dtype=torch.int64)
    varying = torch.export.Dim.AUTO
    with torch.no_grad():
        cache = flatten_cache(model(earlier, use_cache=True).past_key_values)
        shapes = {1: varying}, [{2: varying}] * len(cache)
        program = torch.export.export(Step(model).eval(), (tokens, cache), dynamic_shapes=shapes)
    return from_exported_program(program, keep_params_as_input=True)


def write_module(imported: IRModule, folder: Path) -> None:
    module, weights = relax.frontend.detach_params(imported)
    parameters = module["main"].params[int(module["main"].attrs["num_input"]) :]
    arrays = {parameter.name: weight.numpy() for parameter, weight in zip(parameters, weights["main"])}
    save_file(arrays, folder / "weights.safetensors")
    (folder / "model.py").write_text(module.script(show_meta=True), encoding="utf-8")


def write_settings(
    model: transformers.PreTrainedModel, tokenizer: transformers.PreTrainedTokenizerFast, folder: Path
) -> None:
    template = "{prompt}"
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": template}]
        template = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    ends = model.generation_config.eos_token_id
    # Step's mask shows every earlier token, which is right only within a sliding window.
    limits = model.config.max_position_embeddings, getattr(model.config, "sliding_window", None)
    settings = {
        "template": template,
        # A chat's template spells out its special tokens.
        "add_special_tokens": not tokenizer.chat_template,
        "end_tokens": [ends] if isinstance(ends, int) else ends or [],
        "context_length": min(filter(None, limits)),
    }
    (folder / "generation.json").write_text(json.dumps(settings, indent=2), encoding="utf-8")
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where to write")
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a name on the Hugging Face Hub, or a folder (default: %(default)s)",
    )
    arguments = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.model, attn_implementation="eager", dtype=torch.float32
    )
    imported = import_model(model)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    write_module(imported, arguments.folder)
    write_settings(model, tokenizer, arguments.folder)


if __name__ == "__main__":
    main()
