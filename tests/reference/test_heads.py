"""Prediction heads and assistants against references built from transformers' layers."""

import json
import shutil

import head_files
import numpy as np
import pytest
import torch
import transformers
from completions import prompt_of
from model_runs import EXACT, TOLERANCE, draft_logits, miniature
from safetensors.torch import load_file, save_file
from test_models import load
from transformers.modeling_layers import MtpLayer

LAYERED = ["qwen35", "qwen35-moe", "qwen3-next", "glm4-moe", "glm4-moe-lite", "glm5"]
LAYERED += ["deepseek-v3", "deepseek-v32"]
ASSISTED = ["gemma4", "gemma4-unified"]
TOKENS = prompt_of(100)
SYMBOLS = 12


class Layered(torch.nn.Module):
    """A miniature with one more layer as its head."""

    def __init__(self, name):
        super().__init__()
        self.name, self.model = name, load(miniature(name)).float()
        decoder = self.model.get_decoder()
        index = head_files.copied_layer(name)
        config = self.model.config.get_text_config()
        self.head = MtpLayer(config, type(decoder.layers[index]), type(decoder.norm), index)
        self.head.mtp_block.load_state_dict(decoder.layers[index].state_dict())
        with torch.no_grad():  # A head that read the copied layer's weights must not pass.
            for weight in self.head.mtp_block.parameters():
                weight *= 1 + 0.3 * torch.randn_like(weight)
        if indexer := getattr(self.head.mtp_block.self_attn, "indexer", None):
            indexer.index_topk = len(TOKENS)  # A head sees every token.
        for norm in (self.head.enorm, self.head.hnorm, self.head.post_norm):
            torch.nn.init.normal_(norm.weight, 0.7, 0.2)

    def step(self, tokens, states):
        """`tokens` lack the first, and `states` the last."""
        decoder = self.model.get_decoder()
        count = tokens.shape[1]
        positions = torch.arange(1, count + 1).expand(len(tokens), -1)
        axes = positions.expand(3, -1, -1) if self.name.startswith("qwen35") else positions
        mask = torch.full((count, count), -torch.inf).triu(1).expand(len(tokens), 1, -1, -1)
        if hasattr(self.head.mtp_block.self_attn, "indexer"):
            mask = torch.arange(count + 1)[None]  # An indexer takes the running count of tokens.
        joined = [self.head.enorm(decoder.embed_tokens(tokens)), self.head.hnorm(states)]
        result = self.head.mtp_block(
            self.head.eh_proj(torch.cat(joined, -1)),
            attention_mask=mask,
            position_embeddings=decoder.rotary_emb(states, axes),
            position_ids=positions,
        )
        return self.head.post_norm(result[0] if isinstance(result, tuple) else result)

    def forward(self, tokens):
        """Returns the model's logits, and the head's from the second token on."""
        states = self.model.get_decoder()(tokens, use_cache=False).last_hidden_state
        guesses = self.step(tokens[:, 1:], states[:, :-1])
        return self.model.lm_head(states), self.model.lm_head(guesses)

    def chain(self, tokens, newest):
        states = self.model.get_decoder()(tokens[:, :newest], use_cache=False).last_hidden_state
        for end in range(newest + 1, newest + 4):
            states = torch.cat([states, self.step(tokens[:, 1:end], states)[:, -1:]], 1)
        return self.model.lm_head(states[0, -3:])

    def save(self, folder):
        save_model(self.model, self.name, folder)
        tensors = load_file(folder / "model.safetensors")
        prefix, own_names = head_files.head_names(self.name)
        tensors |= {prefix + key: one for key, one in self.head.mtp_block.state_dict().items()}
        own = [self.head.eh_proj, self.head.enorm, self.head.hnorm, self.head.post_norm]
        tensors |= {key: one.weight.detach() for key, one in zip(own_names, own, strict=True)}
        save_file(tensors, folder / "model.safetensors")
        return folder, "mtp"


class Assisted(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.name, self.model = name, load(miniature(name)).float()
        settings = head_files.assistant_config(name)
        config = transformers.AutoConfig.for_model(**settings)
        self.assistant = transformers.AutoModelForCausalLM.from_config(config).float().eval()
        tensors = {key: torch.tensor(one) for key, _, one in head_files.assistant_tensors(settings)}
        self.assistant.load_state_dict(
            tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"]}
        )
        self.window = config.text_config.sliding_window

    def read(self, tokens):
        result = self.model.get_decoder()(tokens, use_cache=False, return_shared_kv_states=True)
        return result.last_hidden_state, result.shared_kv_states

    def forward(self, tokens):
        states, keys = self.read(tokens)
        joined = torch.cat([self.model.get_input_embeddings()(tokens[:, 1:]), states[:, :-1]], -1)
        count = tokens.shape[1]
        mask = torch.full((count - 1, count), -torch.inf).triu(1)[None, None]
        guesses = self.assistant.model(
            inputs_embeds=self.assistant.pre_projection(joined),
            attention_mask={"full_attention": mask, "sliding_attention": mask},
            position_ids=torch.arange(1, count)[None],
            shared_kv_states=keys,
            use_cache=False,
        ).last_hidden_state
        return self.model.lm_head(states), self.assistant.lm_head(guesses)

    def chain(self, tokens, newest):
        states, keys = self.read(tokens[:, :newest])
        keys["sliding_attention"] = [
            one[:, :, 1 - self.window :] for one in keys["sliding_attention"]
        ]
        state, rows = states[:, -1:], []
        for token in tokens[0, newest : newest + 3]:
            result = self.assistant(
                inputs_embeds=torch.cat(
                    [self.model.get_input_embeddings()(token.view(1, 1)), state], -1
                ),
                position_ids=torch.tensor([[newest]]),
                shared_kv_states=keys,
            )
            state = result.last_hidden_state
            rows.append(result.logits[0, 0])
        return torch.stack(rows)

    def save(self, folder):
        save_model(self.model, self.name, folder)
        self.assistant.save_pretrained(folder / "assistant")
        return folder, folder / "assistant"


def save_model(model, name, folder):
    model.save_pretrained(folder)
    for file in miniature(name).glob("token*"):
        shutil.copy(file, folder)


def pair_of(name):
    torch.manual_seed(0)
    return Assisted(name) if name in ASSISTED else Layered(name)


@pytest.mark.parametrize("name", LAYERED + ASSISTED)
def test_a_chain_of_three_has_the_references_logits(tandem, tmp_path, name):
    pair = pair_of(name)
    model, draft = pair.save(tmp_path)
    for newest in [1, 33, 90]:
        with torch.no_grad():
            wanted = pair.chain(torch.tensor([TOKENS]), newest).numpy()
        ours = draft_logits(tandem, model, draft, TOKENS, newest).reshape(3, -1)
        assert np.abs(ours - wanted).max() < TOLERANCE


def toy_texts(count, length):
    """Each token follows from the two before it, so a head needs both of its inputs."""
    table = torch.rand(SYMBOLS, SYMBOLS, generator=torch.Generator().manual_seed(1)).argsort(0)
    texts = torch.randint(SYMBOLS, (count, length))
    for at in range(2, length):
        texts[:, at] = table[texts[:, at - 2], texts[:, at - 1]]
    return texts + ord("a")


@pytest.mark.parametrize("name", ["qwen35", "glm4-moe", "deepseek-v3", "gemma4"])
def test_a_trained_head_has_its_first_drafts_accepted(tandem, tmp_path, name):
    steps = 500
    pair = pair_of(name)
    optimizer = torch.optim.AdamW(pair.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in range(steps):
        texts = toy_texts(16, 32)
        logits, guesses = pair(texts)
        answers = texts[:, 2:].flatten()
        loss = sum(
            torch.nn.functional.cross_entropy(one.flatten(0, 1), answers)
            for one in (logits[:, 1:-1], guesses[:, :-1])
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    model, draft = pair.save(tmp_path / "model")
    lines = [json.dumps({"input_ids": text}) for text in toy_texts(30, 4).tolist()]
    (tmp_path / "prompts").write_text("\n".join(lines))
    for formats in [EXACT, []]:
        flags = ["--prompts", tmp_path / "prompts", "-n", 26, "--temperature", 0, *formats]
        done = tandem(
            "draft", "eval", model, "--draft", draft, "--draft-tokens", 1, *flags, "--json"
        )
        [first] = json.loads(done.stdout)["positions"]
        print(f"{name}: {first['rate']:.3f} of {first['checked']}")
        assert first["checked"] > 300 and first["rate"] >= 0.9
