import csv
import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ontick
from ontick import BadInput, Diverged
from ontick.trainer.presets import resolve_config
from ontick.trainer.storage.checkpoint import Checkpoint
from ontick.trainer.storage.run_directory import RunDirectory
from tests.support.harness import ONTICK_COMMAND, run_cli_json
from tests.support.training import SHORT_TRAINING_CONFIG
from tests.support.waiting import wait_until


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def read_column(path, key):
    with path.open() as file:
        return [float(row[key]) for row in csv.DictReader(file)]


def test_one_seed_gives_one_result_and_the_saved_config_gives_it_again(delayed_run, tmp_path):
    run_cli_json("train", delayed_run / "config.yaml", "--out", tmp_path / "same")
    ontick.train(delayed_run / "config.yaml", out=tmp_path / "other", seed=1)
    original_policy = (delayed_run / "policy.onnx").read_bytes()
    assert (tmp_path / "same/policy.onnx").read_bytes() == original_policy
    assert (tmp_path / "other/policy.onnx").read_bytes() != original_policy


def test_a_saved_config_takes_nothing_from_a_preset_that_has_since_gained_a_key(tmp_path):
    with RunDirectory(tmp_path).open_for_training(resolve_config("ant", {}), {}, resume=False):
        saved = tmp_path / "config.yaml"
        saved.write_text(saved.read_text().replace("optimiser: muon\n", ""))
    assert resolve_config(saved, {}).optimiser == "adam"
    assert resolve_config(saved, {"inherit": "yes"}).optimiser == "muon"


def test_tensorboard_and_the_csv_hold_the_same_curve(delayed_run):
    events = EventAccumulator(str(delayed_run)).Reload().Scalars("mean_return")
    assert [event.value for event in events] == pytest.approx(
        read_column(delayed_run / "metrics.csv", "mean_return")
    )
    assert len(events) == 2


def test_export_gives_the_best_checkpoint_and_never_overwrites(delayed_run, tmp_path):
    ontick.export(delayed_run, out=tmp_path / "best.onnx")
    assert (tmp_path / "best.onnx").read_bytes() == (delayed_run / "policy.onnx").read_bytes()
    assert ontick.export(delayed_run, out=tmp_path / "last.onnx", checkpoint="last").task == "pendulum"
    with pytest.raises(BadInput, match="already exists"):
        ontick.export(delayed_run, out=tmp_path / "best.onnx")


@pytest.mark.parametrize(
    ("resume", "message"), [(False, "add --resume"), (True, "trained with seed=0, not 1")]
)
def test_run_directory_is_not_overwritten(delayed_run, resume, message):
    before = read_files(delayed_run)
    with pytest.raises(BadInput, match=message):
        ontick.train(delayed_run / "config.yaml", out=delayed_run, resume=resume, seed=1)
    assert read_files(delayed_run) == before


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_interrupted_run_resumes_from_its_checkpoint(harness, tmp_path, signal_number):
    run = tmp_path / "run"
    settings = {"envs": 4, "updates_per_s": 2, "evaluations": 5000, "eval_episodes": 1}
    arguments = [f"{key}={value}" for key, value in settings.items()]
    process = harness.start(*ONTICK_COMMAND, "train", "pendulum", "--out", run, "train_s=100000", *arguments)
    wait_until((run / "last.safetensors").exists, 60)
    with pytest.raises(BadInput, match="another process is training"):
        ontick.train("pendulum", out=run, resume=True, **settings)
    process.send_signal(signal_number)
    assert process.wait() == (1 if signal_number == signal.SIGINT else -signal_number)
    assert not (run / "policy.onnx").exists()
    saved = Checkpoint.read(run / "last.safetensors").progress
    env_step_counts = []
    trained = ontick.train(
        "pendulum",
        out=run,
        resume=True,
        train_s=saved.env_steps / 20 + 40,
        observe=lambda _, progress: env_step_counts.append(progress.env_steps),
        **settings,
    )
    assert env_step_counts[0] == saved.env_steps + 4
    assert trained.env_steps == saved.env_steps + 800
    assert trained.mean_return >= saved.best_return
    episodes = read_column(run / "episodes.csv", "episode")
    assert episodes == list(range(1, len(episodes) + 1))


def test_finished_run_can_be_made_longer(tmp_path):
    first = ontick.train("pendulum", out=tmp_path, **SHORT_TRAINING_CONFIG)
    longer = ontick.train("pendulum", out=tmp_path, resume=True, **SHORT_TRAINING_CONFIG | {"train_s": 80})
    assert longer.env_steps == 2 * first.env_steps
    assert read_column(tmp_path / "metrics.csv", "simulated_s") == [20, 40, 80]


def test_divergence_names_the_setting_and_exports_nothing(tmp_path):
    with pytest.raises(Diverged, match="lower learning_rate"):
        ontick.train("pendulum", out=tmp_path, learning_rate=30)
    assert not (tmp_path / "policy.onnx").exists()


def test_truncated_checkpoint_is_rejected(delayed_run, tmp_path):
    for name, data in read_files(delayed_run).items():
        (tmp_path / name).write_bytes(data[:2000])
    with pytest.raises(BadInput, match=r"best\.safetensors: not an ontick checkpoint, or damaged"):
        ontick.export(tmp_path, out=tmp_path / "new.onnx")
