"""Tiny random models with a real tokenizer and chat template, written to a folder."""

import shutil

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    BertConfig,
    BertModel,
    GenerationConfig,
    PreTrainedTokenizerFast,
)

CORPUS = [
    "Let me think about the sum. The first number is even, so we add it.\n\n",
    "Wait, I should check that again. So the answer is four.\n\n",
    "Considering every number once more.\nQuestion: what is two and two?\n",
    "I am out of thinking time, so I will write the answer from what I have.\n",
]
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
TURNS = "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
TEMPLATES = {
    # Like SmolLM3: a dated system prompt that quotes both markers, and an off switch.
    "switch": "<|turn|>system\n{{ strftime_now('%d %B %Y') }}: use <think> and </think>."
    + "{% if tools %}{{ tools | tojson }}{% endif %}<|end|>\n"
    + TURNS
    + "<|turn|>assistant\n{% if not enable_thinking %}<think>\n\n</think>\n{% endif %}",
    # Like DeepSeek-R1: the template opens the block, and nothing switches it off.
    "opens": TURNS + "<|turn|>assistant\n<think>{{ '\n' }}",
}


def make_tokenizer(template="switch", markers=MARKERS):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r" ?\p{L}+| ?[^\s\p{L}]+\n*|\s+"), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    core.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=340, initial_alphabet=alphabet, show_progress=False)
    core.train_from_iterator(CORPUS, trainer)
    core.add_tokens(["Wait"])  # One token in real vocabularies.
    core.add_special_tokens(["<|turn|>", "<|end|>"])
    core.add_tokens(markers)
    return PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|end|>", chat_template=TEMPLATES.get(template, template)
    )


def make_encoder(folder):
    tokenizer = make_tokenizer()
    tokenizer.pad_token = "<|end|>"
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    torch.manual_seed(0)
    config = AutoConfig.for_model("bert", vocab_size=len(tokenizer), num_attention_heads=2, **sizes)
    AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def make_model(folder, kind="smollm3", template="switch", markers=MARKERS, seed=0, **sizes):
    tokenizer = make_tokenizer(template, markers)
    settings = {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "max_position_embeddings": 4096,
        "initializer_range": 0.15,
        "tie_word_embeddings": False,
        "bos_token_id": None,
        "pad_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
    }
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **settings | sizes))
    model.generation_config = GenerationConfig(
        do_sample=True, temperature=0.8, top_p=0.95, eos_token_id=tokenizer.eos_token_id
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def make_released(model, folder):
    """Writes a made-up Budget Guidance checkpoint, and returns its predictor."""
    torch.manual_seed(0)
    shutil.copytree(model, folder)
    tensors = load_file(folder / "model.safetensors")
    vocabulary, width = tensors["lm_head.weight"].shape
    bert = BertConfig(
        hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=512
    )
    parts = torch.nn.Module()
    parts.encoder = torch.nn.Sequential(torch.nn.Linear(width, 128), BertModel(bert).encoder)
    parts.cls_token = torch.nn.Parameter(torch.randn(1, 1, width))
    parts.alpha_head, parts.lam_head = (torch.nn.Linear(128, vocabulary, bias=False) for _ in "12")
    save_file(tensors | parts.state_dict(), folder / "model.safetensors")
    return parts.eval().requires_grad_(False)
