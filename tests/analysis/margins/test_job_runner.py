"""Workers, a cluster and a resumed search all give the result of one process."""

import distributed
import pytest

import ontick
from ontick.analysis.margins import jobs
from tests.analysis.margins.test_axes import write_plant


@pytest.fixture
def settings(tmp_path):
    settings = write_plant(tmp_path, randomise={"mass": [0.8, 1.2]})
    return settings | {"axes": "delay_s,noise_std,motor_scale", "episodes": 10, "workers": None}


def test_result_does_not_depend_on_where_the_episodes_run(settings):
    expected = ontick.margin(**settings | {"workers": 1})
    assert ontick.margin(**settings | {"workers": 3}) == expected
    options = {"n_workers": 1, "threads_per_worker": 2, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", **options) as cluster:
        assert ontick.margin(**settings, cluster=cluster.scheduler_address) == expected


def test_interrupted_search_resumes_without_repeating_episodes(settings, tmp_path, monkeypatch):
    settings |= {"workers": 1, "maps": False}
    simulated_jobs = []
    run_job = jobs.run_job
    monkeypatch.setattr(jobs, "run_job", lambda job, *rest: simulated_jobs.append(job) or run_job(job, *rest))
    expected = ontick.margin(**settings)
    job_count = len(simulated_jobs)
    progress = []

    def raise_interrupt(finished_count, _):
        if finished_count > 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ontick.margin(**settings, out=tmp_path / "margin", observe=raise_interrupt)
    with (tmp_path / "margin/.margin-jobs.jsonl").open("ab") as file:
        file.write(b'\n["truncated by a kill')
    resumed = ontick.margin(
        **settings, out=tmp_path / "margin", observe=lambda *counts: progress.append(counts)
    )
    assert resumed == expected
    assert len(simulated_jobs) == 2 * job_count
    assert all(finished_count < total for finished_count, total in progress)
    assert progress[-1][0] > 0.8 * progress[-1][1]
    assert not list((tmp_path / "margin").glob(".*"))


def test_episodes_of_an_edited_task_are_not_reused(settings, tmp_path):
    settings |= {"workers": 1, "axes": "delay_s"}

    def raise_interrupt(finished_count, _):
        if finished_count > 100:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ontick.margin(**settings, out=tmp_path / "margin", observe=raise_interrupt)
    write_plant(tmp_path, alive=2)
    assert ontick.margin(**settings, out=tmp_path / "margin").clean_return == pytest.approx(100)
