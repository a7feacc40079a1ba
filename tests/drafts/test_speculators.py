"""Data, losses, gradients, optimisers and checkpoints, against the speculators library in f32."""

import functools
import json

import pytest
import torch
from model_runs import EXACT, draft_logits, miniature
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from speculators.train.optimizers import build_optimizers
from speculators.train.trainer import TrainerConfig
from speculators_models import load_draft, loss_settings, new_draft, pack, read_samples
from transformers import AutoModelForCausalLM

TAPS = [0, 1]
ROWS = 512
EAGLE3 = {"kind": "eagle3", "layers": 1, "norm_output": True}
DFLASH = {"kind": "dflash", "layers": 2, "block_size": 5}
# Each entry has the target's name and the draft's settings.
SHAPES = {
    "eagle3": ("llama", EAGLE3 | {"norm_before_fc": True}),
    "eagle3-window": ("mistral", EAGLE3 | {"fc_norm": True, "window": 12}),
    "eagle3-deep": (
        "qwen3",
        EAGLE3
        | {"layers": 2, "arch": "qwen3", "full": [0], "window": 12}
        | {"norm_output": False, "norm_before_residual": False},
    ),
    "eagle3-full": ("qwen3", EAGLE3 | {"layers": 2, "arch": "qwen3", "norm_output": False}),
    "dflash": ("llama", DFLASH),
    "dflash-window": ("qwen3", DFLASH | {"full": [1], "window": 12}),
    "dflash-anchor": (
        "mistral",
        DFLASH | {"window": 12, "sample_from_anchor": True, "sliding_window_non_causal": True},
    ),
}


def relative_error(ours, theirs):
    return float(torch.linalg.norm(ours.double() - theirs) / torch.linalg.norm(theirs.double()))


def trained(draft):
    return {name: value for name, value in draft.named_parameters() if value.requires_grad}


def target_states(target, tokens):
    """Returns [position, tap, width]. The last tap is the last layer's output, before its norm."""
    model = AutoModelForCausalLM.from_pretrained(target, dtype=torch.float32)
    states = []
    for module in [*(model.model.layers[tap] for tap in TAPS), model.model.norm]:
        module.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0][0]))
    with torch.no_grad():
        model(tokens[None])
    return torch.stack(states, 1)


@pytest.fixture(scope="module")
def data(tandem, tmp_path_factory):
    """data(target) is a folder of samples that fit one batch."""

    @functools.cache
    def collect(target):
        folder = tmp_path_factory.mktemp("data")
        lines = [json.dumps({"input_ids": list(range(9 * i, 12 * i + 8))}) for i in range(5)]
        (folder / "prompts").write_text("\n".join(lines))
        flags = ["--prompts", folder / "prompts", "-o", folder, "-n", 70, "--temperature", 1]
        tandem("draft", "collect", target, *flags, *EXACT, "--taps", *TAPS)
        return folder

    return collect


class Case:
    """A draft that speculators made, with weights large enough for attention to matter."""

    def __init__(self, shape, tandem, data, folder):
        name, settings = SHAPES[shape]
        self.target, self.kind = miniature(name), settings["kind"]
        self.tandem, self.data, self.folder = tandem, data(self.target), folder
        torch.manual_seed(0)
        vocabulary = torch.randperm(260)[:101].sort().values
        self.draft = new_draft(
            target=self.target, vocabulary=vocabulary, target_layer_ids=TAPS, **settings
        ).float()
        for value in trained(self.draft).values():
            value.data += 0.1 * torch.randn_like(value)
        self.draft.save_pretrained(folder / "theirs")

    def train(self, *flags, start=True):
        """Runs tandem's training, and returns its records and its state."""
        output = self.folder / "ours"
        command = ["draft", "train", self.target, "--data", self.data, "--type", self.kind]
        command += ["--from", self.folder / "theirs"] if start else []
        command += ["--max-anchors", ROWS] if self.kind == "dflash" else []
        plain = ["--noise", 0, "--schedule", "constant", "--validation", 0]
        self.tandem(*command, "-o", output, "--total-seq-len", ROWS, *plain, *flags)
        log = (output / "training/log.jsonl").read_text().splitlines()
        return [json.loads(line) for line in log], load_file(output / "training/state.safetensors")

    def backward(self, loss, weighting="dpace"):
        self.draft.zero_grad()
        batch = pack(self.kind, read_samples(self.data), ROWS)
        _, value, _ = self.draft(**batch, **loss_settings(self.draft, loss, weighting, ROWS))
        value.backward()
        return value.item()

    def assert_same_logits(self, draft, folder):
        """Compares `draft` in speculators with `folder` in the engine, on real hidden states."""
        tokens, newest = torch.arange(90) * 37 % 251, 61
        mask = torch.arange(len(tokens)) == newest
        states = target_states(self.target, tokens)
        sample = {"token_ids": tokens, "loss_mask": mask, "hidden_states": states}
        passes = []
        draft.lm_head.register_forward_hook(lambda _, __, logits: passes.append(logits[0]))
        with torch.no_grad():
            draft(**pack(self.kind, [sample], 128), **loss_settings(draft, "ce", max_anchors=1))
        if self.kind == "eagle3":
            theirs = torch.stack([logits[newest - 1] for logits in passes])
        else:
            theirs = passes[0][0 if draft.config.sample_from_anchor else 1 :]

        logits = draft_logits(self.tandem, self.target, folder, tokens.tolist(), newest)
        ours = torch.tensor(logits).view(theirs.shape)
        assert len(ours) >= 3
        # In serving, a window moves with each draft token. In training it stays with the first.
        if self.kind == "eagle3" and draft.sliding_window < newest:
            ours, theirs = ours[:1], theirs[:1]
        print(f"logits: {relative_error(ours, theirs):.1e}")
        assert relative_error(ours, theirs) < 1e-4


@pytest.fixture
def case(request, tandem, data, tmp_path):
    return Case(request.param, tandem, data, tmp_path)


every_shape = pytest.mark.parametrize("case", SHAPES, indirect=True)
both_types = pytest.mark.parametrize("case", ["eagle3", "dflash"], indirect=True)


def test_collected_states_are_those_of_transformers(data):
    samples = read_samples(data(miniature("qwen3")))
    assert len(samples) == 5
    for sample in samples:
        expected = target_states(miniature("qwen3"), sample["token_ids"])
        torch.testing.assert_close(sample["hidden_states"].float(), expected, rtol=2**-8, atol=1e-4)


@every_shape
@pytest.mark.parametrize("usual", [True, False], ids=["usual-loss", "other-loss"])
def test_loss_and_gradients(case, usual):
    loss = "kl_div" if usual == (case.kind == "eagle3") else "ce"
    weighting = "even" if case.kind == "eagle3" else "dpace" if usual else "decay"
    flags = [] if usual else ["--loss", loss, "--weighting", weighting]
    [record], state = case.train("--steps", 1, "--optimizer", "adamw", "--clip", 0, *flags)
    errors = {"loss": abs(record["loss"] / case.backward(loss, weighting) - 1)}
    for name, value in trained(case.draft).items():
        # After one step, AdamW's first moment is a tenth of the gradient.
        moment = state.pop(name.replace(".weight", ".first_moment"))
        errors[name] = relative_error(10 * moment.view(value.shape), value.grad)
    assert not [name for name in state if name.endswith(".first_moment")]
    print(f"loss and gradients: {max(errors.values()):.1e}")
    assert max(errors.values()) < 1e-4, errors


def newton_schulz(update):
    is_tall = update.shape[0] > update.shape[1]
    x = (update.T if is_tall else update) / torch.linalg.norm(update)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x.T if is_tall else x


@both_types
@pytest.mark.parametrize("full_rank", [False, True])
def test_a_muon_step(case, full_rank):
    rate = 0.1
    flags = ["--lr", rate / 10, "--clip", 0]
    matrices = {name: value for name, value in trained(case.draft).items() if value.ndim == 2}
    _, before = case.train("--steps", 1, *flags)
    moments = {name: name.replace(".weight", ".first_moment") for name in matrices}
    if full_rank:
        before |= {moment: torch.randn_like(before[moment]) for moment in moments.values()}
        file = case.folder / "ours/training/state.safetensors"
        with safe_open(file, "pt") as stored:
            metadata = stored.metadata()
        save_file(before, file, metadata)
    _, after = case.train("--steps", 2, *flags)

    config = TrainerConfig(rate / 10, 1, "", optimizer="muon", muon_lr=rate)
    muon = build_optimizers(case.draft, config)[0]
    assert isinstance(muon, torch.optim.Muon)
    for name, value in matrices.items():
        value.data = before[name].clone()
        value.grad = (after[moments[name]] - 0.95 * before[moments[name]]) / 0.05
        muon.state[value]["momentum_buffer"] = before[moments[name]].clone()
    muon.step()

    exact, rounded = {}, {}
    for name, value in matrices.items():
        ours = after[name] - before[name]
        direction = newton_schulz(0.05 * value.grad + 0.95 * after[moments[name]])
        stride = 0.2 * max(value.shape) ** 0.5 * direction
        exact[name] = relative_error(ours, -rate * (stride + 0.1 * before[name]))
        rounded[name] = relative_error(ours, value.detach() - before[name])
    print(f"Muon: {max(exact.values()):.1e} from f32, {max(rounded.values()):.1e} from torch")
    assert max(exact.values()) < 1e-4, exact
    # Where a gradient has almost no rank, bf16 magnifies its own rounding errors.
    assert not full_rank or max(rounded.values()) < 0.03, rounded


@both_types
@pytest.mark.parametrize(("optimizer", "tolerance"), [("adamw", 1e-4), ("muon", 1e-2)])
def test_several_clipped_steps_follow_the_same_losses(case, optimizer, tolerance):
    records, _ = case.train("--steps", 6, "--lr", 1e-3, "--clip", 0.1, "--optimizer", optimizer)
    config = TrainerConfig(1e-3, 1, "", optimizer=optimizer, muon_lr=1e-2)
    optimizers = build_optimizers(case.draft, config)
    for record in records:
        loss = case.backward("kl_div" if case.kind == "eagle3" else "ce")
        norm = torch.nn.utils.clip_grad_norm_(case.draft.parameters(), 0.1).item()
        assert norm > 0.1
        assert record["loss"] == pytest.approx(loss, rel=tolerance)
        assert record["grad_norm"] == pytest.approx(norm, rel=10 * tolerance)
        for one in optimizers:
            one.step()
    assert records[5]["loss"] < 0.9 * records[0]["loss"]


@every_shape
def test_their_checkpoint_gives_the_same_logits_here(case):
    case.assert_same_logits(case.draft, case.folder / "theirs")


@both_types
@pytest.mark.parametrize("vocabulary", [64, 260])
def test_our_checkpoint_gives_the_same_logits_there(case, vocabulary):
    case.train("--steps", 5, "--lr", 3e-3, "--draft-vocab-size", vocabulary, start=False)
    draft = load_draft(case.folder / "ours")
    stored = load_file(case.folder / "ours/model.safetensors")
    assert stored.keys() == {name for name in draft.state_dict() if "verifier" not in name}
    case.assert_same_logits(draft, case.folder / "ours")
