import csv
import html
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

import ontick
from ontick import BadInput
from ontick.analysis.job_pool import Reply
from ontick.core.config.yaml_loader import load_yaml
from ontick.trainer.study.grid import load_grid
from ontick.trainer.study.jobs import Job
from ontick.trainer.study.worker import execute_job
from tests.support.harness import ONTICK_COMMAND, REPOSITORY_ROOT, find_free_port, run_cli, run_cli_json
from tests.support.waiting import wait_until

GRID = """
grid: {task: cartpole, learner: [dal, naf], rate_multiple: [1, 2], seed: [0, 1]}
settings: {train_s: 150, warmup_s: 5, envs: 8, updates_per_s: 4, evaluations: 2, eval_episodes: 2}
episodes: 4
"""


def read_table(directory):
    """Return the results without their times."""
    with (directory / "results.csv").open() as file:
        return [row | {"wall_s": None, "update_s": None} for row in csv.DictReader(file)]


def count_finished_runs(directory):
    return len(list(directory.glob("runs/[!.]*.json")))


def write_study(directory, text):
    (directory / "study.yaml").write_text(text)
    return directory / "study.yaml"


@pytest.fixture(scope="module")
def single_worker_study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    ontick.study(write_study(directory, GRID), out=directory / "out", workers=1)
    return directory


def test_table_is_tidy_and_its_policies_score_as_it_says(single_worker_study):
    rows = read_table(single_worker_study / "out")
    assert [(row["learner"], row["rate_hz"], row["seed"]) for row in rows[:3]] == [
        ("dal", "50.0", "0"),
        ("dal", "50.0", "1"),
        ("dal", "100.0", "0"),
    ]
    assert [bool(row["action_gap"]) for row in rows] == [True] * 4 + [False] * 4
    assert (
        float(rows[2]["final_score"])
        == ontick.eval(single_worker_study / "out" / rows[2]["policy"], episodes=4).mean_return
    )
    assert float(rows[0]["best_100_mean"]) >= float(rows[0]["mean_return"]) > 0


def test_two_cores_and_a_kill_give_the_same_results_without_repeating_a_run(
    single_worker_study, harness, tmp_path
):
    config = single_worker_study / "study.yaml"
    out = tmp_path / "out"
    process = harness.start(*ONTICK_COMMAND, "study", config, "--out", out, "--workers", 2)
    wait_until(lambda: count_finished_runs(out) >= 2, 90)
    workers = [
        pid
        for path in Path(f"/proc/{process.pid}/task").glob("*/children")
        for pid in path.read_text().split()
    ]
    process.kill()
    process.wait()
    wait_until(lambda: not any("study.worker" in read_command_line(pid) for pid in workers))
    finished_count = count_finished_runs(out)
    assert len(workers) == 2
    assert finished_count < 8
    assert ontick.study(config, out=out, workers=2).reused == finished_count
    assert read_table(out) == read_table(single_worker_study / "out")


def read_command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


def test_dask_gives_the_same_results_although_a_worker_is_killed(single_worker_study, harness, tmp_path):
    address = f"tcp://127.0.0.1:{find_free_port()}"
    dask = [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    harness.start(*dask, "scheduler", "--port", address.rpartition(":")[2], *local)
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    workers = [
        harness.start(*dask, "worker", address, "--nthreads", 1, "--no-nanny", *local, **options)
        for _ in range(2)
    ]

    def kill_worker(finished_count, _):
        if finished_count == 2:
            workers[0].kill()

    assert not ontick.study(
        single_worker_study / "study.yaml", out=tmp_path / "out", cluster=address, observe=kill_worker
    ).failed
    assert workers[0].poll() is not None
    assert read_table(tmp_path / "out") == read_table(single_worker_study / "out")


def test_failures_are_reported_names_stay_text_and_nothing_stale_is_reused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "user_task.py").write_text(
        "import dataclasses, os\n"
        "from ontick.sim_bridge.tasks.pendulum import TASK\n"
        "CRASH = dataclasses.replace(TASK, physics=lambda _: os._exit(9))\n"
    )
    text = """
    grid: {seed: 0}
    settings: {task: "user_task:TASK", train_s: 200, warmup_s: 5, updates_per_s: 2, evaluations: 1}
    conditions: {crash: {task: "user_task:CRASH"}, "=cmd|x": , diverging: {learning_rate: 1000}}
    """
    summary = run_cli("study", write_study(tmp_path, text), "--out", "out", "--workers", 1)
    crash, healthy, diverging = read_table(tmp_path / "out")
    assert summary.returncode == 1
    assert "2 of 3 runs failed" in summary.stderr
    assert "status 9" in crash["error"]
    assert "diverged" in diverging["error"]
    assert (healthy["condition"], healthy["error"]) == ("'=cmd|x", "")

    text = text[: text.index("conditions")]
    assert run_cli_json("study", write_study(tmp_path, text), "--out", "out")["reused"] == 1
    keys = {
        load_grid(write_study(tmp_path, variant)).cells[0].key
        for variant in (text, text.replace("200", "201"), text + "episodes: 9")
    }
    with (tmp_path / "user_task.py").open("a") as module:
        module.write("# edited\n")
    assert len(keys | {load_grid(write_study(tmp_path, text)).cells[0].key}) == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("naf]", "nafe]", "learner=nafe .* unknown learner"),
        ("rate_multiple", "rate", "did you mean 'rate_hz'"),
        ("[0, 1]", "[0, 0]", "none twice"),
        ("envs: 8", "seed: 8", "both in the grid and in settings"),
        ("[0, 1]}", "0, bias: [0, 1]}\nconditions: {b: {bias: {angle: 1}}}", "both in the grid and in b"),
        ("[0, 1]}", "0, bias.angle: [0, 1]}\nconditions: {b: {bias: 1}}", "both in the grid and in b"),
        ("envs: 8", "rate_hz: 8", "not both"),
        ("task: cartpole, ", "", "needs a task"),
        ("episodes: 4", "skip: [{learner: dall}]", "skip: unknown learner 'dall'"),
        ("episodes: 4", "skip: [{task: cartpole}]", "leaves no run"),
        (
            "episodes: 4",
            "variants: {a: {eta: 0}}\nconditions: {b: {eta: 0.1}}",
            "both in the variants and in b",
        ),
        ("episodes: 4", "claims: [{says: x, more: {seed: 0}, less: {sead: 1}}]", "claim 'x': unknown axis"),
        ("episodes: 4", "claims: [{says: x, more: {seed: 0}, less: {seed: [0, 1]}}]", "no run is in both"),
        ("[0, 1]", str(list(range(30_000))), "past the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_study_is_rejected_before_any_run(tmp_path, old, new, message):
    with pytest.raises(BadInput, match=message):
        ontick.study(write_study(tmp_path, GRID.replace(old, new)), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_variants_dotted_keys_skip_and_sizes_make_the_grid(tmp_path):
    text = """
    grid: {rate_multiple: [1, 10], per_tick.rule: [as-published, action-repeat]}
    variants: {ravi: {preset: as-published-ravi}, petridis: {preset: as-published-petridis}}
    skip: [{variant: petridis, rate_multiple: 10}]
    sizes: {small: {grid: {rate_multiple: 1}}}
    """
    cells = load_grid(write_study(tmp_path, text)).cells
    assert [round(cell.rate_hz) for cell in cells] == [50, 61, 50, 61, 500, 500]
    assert len({cell.key for cell in cells}) == 4  # at the base rate the rules agree
    assert load_grid(write_study(tmp_path, text), "small").cells == cells[:4]
    with pytest.raises(BadInput, match="did you mean 'small'"):
        load_grid(write_study(tmp_path, text), "smal")


@pytest.mark.parametrize(
    "config", sorted(REPOSITORY_ROOT.glob("configs/studies/*.yaml")), ids=lambda path: path.stem
)
def test_shipped_study_is_valid_at_every_size_and_its_tiny_one_is_run_and_reported(
    config, tmp_path, monkeypatch
):
    def run_jobs_in_process(jobs):  # which has torch loaded; workers have tests of their own
        for key, job in jobs.items():
            yield key, Reply(msgspec.msgpack.encode(execute_job(msgspec.json.decode(job, type=Job))))

    pool = SimpleNamespace(run_jobs=run_jobs_in_process, close=lambda: None)
    monkeypatch.setattr("ontick.trainer.study.runner.open_job_pool", lambda *_: pool)
    for size in (None, *load_yaml(config)["sizes"]):
        claims = load_grid(config, size).claims
    assert not ontick.study(config, out=tmp_path, size="tiny").failed
    page = html.unescape(ontick.report(tmp_path).read_text())
    assert claims
    assert all(claim.says in page for claim in claims)


def test_directory_that_holds_something_else_is_rejected(tmp_path):
    with pytest.raises(BadInput, match="neither empty nor a study"):
        ontick.study(write_study(tmp_path, GRID), out=tmp_path)
