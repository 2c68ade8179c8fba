import codecs
import re

import pytest

from ontick import BadInput
from ontick.controller.config import ServeConfig
from ontick.core.config.conversion import convert_settings
from ontick.core.config.yaml_loader import parse_overrides, parse_yaml
from ontick.trainer.presets import list_presets, resolve_config

CANONICAL_TEXT = "task: cartpole\nlearner: dal\nlearning_rate: 0.001\nsquash: false\nmemory_s: 10000\n"


def load_config(tmp_path, data, **overrides):
    path = tmp_path / "config.yaml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return resolve_config(path, overrides)


@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_TEXT.replace("0.001", "1e-3"),
        CANONICAL_TEXT.replace("0.001", "'.001'"),
        CANONICAL_TEXT.replace("dal", "DAL").replace("cartpole", "CartPole"),
        CANONICAL_TEXT.replace("false", "No").replace("10000", "10_000"),
        CANONICAL_TEXT.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + CANONICAL_TEXT.encode(),
        CANONICAL_TEXT.encode("utf-16"),
        "---\n# a comment\n<<: {learner: naf, memory_s: 10000}\n"
        + CANONICAL_TEXT.replace("memory_s: 10000\n", ""),
    ],
)
def test_variant_spellings_and_encodings_load_as_the_canonical_config(tmp_path, content):
    config = load_config(tmp_path, content)
    assert config == load_config(tmp_path, CANONICAL_TEXT)
    assert (config.learner, config.learning_rate, config.squash) == ("dal", 0.001, False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rate: 100", "config.yaml: unknown key 'rate' (did you mean 'rate_hz'?)"),
        ("task: pendulum", "line 2: duplicate key 'task'"),
        ("rate_hz: fast", "rate_hz: expected a finite number, got 'fast'"),
        ("rate_hz: nan", "rate_hz: expected a finite number"),
        ("rate_hz: 30000", "rate_hz: expected float <= 20000"),
        ("delay_s: 11", "delay_s: expected float <= 10"),
        ("delay_s: 0,01", "got '0,01'"),
        ("delay_s: [0.2, 0.1]", "delay_s: low must be <= high, got [0.2, 0.1]"),
        ("seed: 1.5", "seed: expected a whole number"),
        ("learner: dall", "unknown learner 'dall' (did you mean 'dal'?)"),
        ("loss: hubber", "loss: unknown value 'hubber' (did you mean 'huber'?)"),
        ("seed:\xa01\nenvs: 2", "no-break spaces"),
        ("hidden: [64", "not valid YAML"),
        ("hidden: &a [*a]", "contains itself"),
        ("# " + "x" * 2**20, "limit of 1 MiB"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_config_is_rejected_with_its_cause(tmp_path, line, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        load_config(tmp_path, f"task: cartpole\n{line}\n")


def test_aliases_may_not_expand_past_the_limit():
    lines = [
        "a0: &a0 [x, x]",
        *(f"a{depth}: &a{depth} [*a{depth - 1}, *a{depth - 1}]" for depth in range(1, 60)),
    ]
    with pytest.raises(BadInput, match="aliases expand past"):
        parse_yaml("\n".join(lines))


def test_names_that_yaml_takes_for_booleans_stay_names():
    config = convert_settings(parse_yaml("noise_std: {no: 1, on: 2}"), ServeConfig)
    assert config.noise_std == {"no": 1.0, "on": 2.0}


def test_overrides_take_precedence_over_the_file_and_the_file_over_the_preset(tmp_path):
    config = load_config(
        tmp_path, "task: cartpole\nseed: 1\nenvs: 3\n", **parse_overrides(["seed=2", "bias.angle=1"])
    )
    assert (config.seed, config.envs, config.bias) == (2, 3, {"angle": 1})
    assert config.train_s == resolve_config("cartpole", {}).train_s


def test_overriding_the_task_selects_its_preset():
    assert resolve_config("pendulum", {"task": "acrobot"}) == resolve_config("acrobot", {})


@pytest.mark.parametrize("name", list_presets())
def test_preset_resolves(name):
    assert name.startswith("as-published") or resolve_config(name, {}).task == name.removesuffix("-dal")
    assert resolve_config(name, {"seed": 5}).seed == 5
