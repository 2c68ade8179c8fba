import dataclasses
import re
from html.parser import HTMLParser

import imageio.v3 as imageio
import pytest

import ontick
from ontick import BadInput
from ontick.analysis.studies.results import STUDY_FILE, Outcome, Study, StudyRun
from ontick.core.recording.reader import Recording
from ontick.core.recording.schema import Tick
from tests.analysis import plants
from tests.support.harness import arm_robot, run_cli_json, wait_for_robot_status
from tests.support.policies import write_linear_policy
from tests.support.training import SHORT_TRAINING_CONFIG
from tests.support.waiting import wait_until

HTML_INJECTION_NAME = '<script>alert("$\\x$")</script>'
HTML_INJECTION_TASK = dataclasses.replace(
    plants.SHORT_UNSTABLE, observations=(ontick.Channel(HTML_INJECTION_NAME, HTML_INJECTION_NAME),)
)


def read_page_text(path):
    """Return a page's text, after checking that it holds only plain tags and its own images."""
    tags = []
    text = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed(path.read_text())
    images = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert not {tag for tag, _ in tags} & {"script", "link", "a", "iframe"}
    assert images
    assert all(source.startswith("data:image/png;base64,") for source in images)
    assert len(list(path.parent.glob("report-*.png"))) == len(images)
    return re.sub(r"\s+", " ", " ".join(text))


def test_run_report_shows_its_best_evaluation(tmp_path):
    trained = ontick.train("pendulum", out=tmp_path, **SHORT_TRAINING_CONFIG)
    assert run_cli_json("report", tmp_path) == {"report": str(tmp_path / "report.html")}
    assert f"{trained.mean_return:.4g}" in read_page_text(ontick.report(tmp_path))


def test_names_stay_text_in_the_reports_of_a_margin_and_a_recording(tmp_path):
    policy = write_linear_policy(
        tmp_path / "<b>.onnx", [[-20]], HTML_INJECTION_TASK.observations, HTML_INJECTION_TASK.actions
    )
    task = f"{__name__}:HTML_INJECTION_TASK"
    margins = ontick.margin(policy, task=task, episodes=4, require={"delay_s": 0.01}, out=tmp_path / "margin")
    page = read_page_text(tmp_path / "margin/report.html")
    assert HTML_INJECTION_NAME in page
    assert "<b>.onnx" in page
    assert f"delay {1000 * margins.max_delay_s:.3g} ms" in page
    assert "delay_s=0.01 0.01 pass 108" in page
    ontick.run(policy, task=task, clock="lockstep", record=tmp_path / "log.mcap")
    tick_count = sum(isinstance(record.content, Tick) for record in Recording(tmp_path / "log.mcap"))
    assert tick_count > 50
    assert f"sim {tick_count} 0" in read_page_text(ontick.report(tmp_path / "log.mcap"))


@pytest.mark.realtime
def test_recordings_report_lists_its_faults(harness, tmp_path):
    controller = harness.serve(None, "--record", tmp_path / "log.mcap")
    robot = arm_robot(harness.connect(name=HTML_INJECTION_NAME), HTML_INJECTION_NAME)
    robot.create_observation = lambda _: [float("inf")]
    wait_until(lambda: wait_for_robot_status(HTML_INJECTION_NAME).state == "faulted")
    controller.terminate()
    controller.wait()
    assert f"{HTML_INJECTION_NAME} observation not finite 1" in read_page_text(
        ontick.report(tmp_path / "log.mcap")
    )


def test_study_report_compares_learners_within_a_rate(tmp_path):
    def create_run(learner, rate_hz, seed, score):
        labels = {"learner": learner, "rate_hz": str(rate_hz), "seed": str(seed)}
        return StudyRun(labels, "key", rate_hz, Outcome(final_score=score, curve=[(1, 0), (2, score)]))

    runs = [create_run("good", rate_hz, seed, 100 + seed) for rate_hz in (50, 500) for seed in range(5)]
    runs += [
        create_run(HTML_INJECTION_NAME, rate_hz, seed, (99.5 if rate_hz == 50 else 0) + seed)
        for rate_hz in (50, 500)
        for seed in range(5)
    ]
    runs.append(StudyRun(runs[0].labels, "key", 50, Outcome(error="<i>diverged")))
    Study(runs=runs).write(tmp_path / STUDY_FILE)
    page = read_page_text(ontick.report(tmp_path))
    assert re.search(rf"{re.escape(HTML_INJECTION_NAME)} 500 5 2 \S+ to \S+ worse \(p = 0.0079\)", page)
    assert re.search(rf"{re.escape(HTML_INJECTION_NAME)} 50 5 101.5 \S+ to \S+ undecided", page)
    assert "<i>diverged" in page
    assert (tmp_path / "report-return-against-rate-1.png").exists()


def test_learner_keeps_its_color_in_a_subplot_that_lacks_the_others(tmp_path):
    outcome = Outcome(final_score=1, curve=[(1, 0), (2, 1)])
    labels = [("left", "blue"), ("left", "orange"), ("right", "orange")]
    runs = [StudyRun({"task": task, "learner": learner}, "key", 50, outcome) for task, learner in labels]
    Study(runs=runs).write(tmp_path / STUDY_FILE)
    ontick.report(tmp_path)
    image = imageio.imread(tmp_path / "report-learning-curves-1.png", mode="RGB")
    right_half_colors = set(map(tuple, image[:, image.shape[1] // 2 :].reshape(-1, 3).tolist()))
    assert (255, 127, 14) in right_half_colors
    assert (31, 119, 180) not in right_half_colors


def test_page_from_another_program_is_not_overwritten(delayed_run, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(BadInput, match="ontick did not write it"):
        ontick.report(delayed_run, out=tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "message"), [(None, "neither a run"), ('{"format_version": 2}', "format 2"), ("{", "damaged")]
)
def test_directory_without_a_valid_result_is_rejected(tmp_path, content, message):
    if content:
        (tmp_path / STUDY_FILE).write_text(content)
    with pytest.raises(BadInput, match=message):
        ontick.report(tmp_path)
