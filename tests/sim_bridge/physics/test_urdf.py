"""URDF files as vendors and exporters write them, in both engines."""

import itertools
import math

import mujoco
import numpy as np
import pytest
import trimesh

from ontick import BadInput
from ontick.sim_bridge.tasks import registry
from tests.support.robot_models import (
    LEVER_INERTIA,
    TORQUE_DRIVE,
    format_collision,
    format_joint,
    format_lever,
    format_link,
    format_puck,
    format_urdf,
    run_task,
    write_task,
)

TETRAHEDRON = trimesh.Trimesh(
    [[1, 0, -0.25], [-1, 1, -0.25], [-1, -1, -0.25], [0, 0, 1]], [[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]]
)
WIDE_LIMIT = '<limit lower="-1" upper="1" effort="10" velocity="10"/>'


def format_gripper(mimic='<mimic joint="hinge" multiplier="-1"/>'):
    return format_urdf(
        format_link("palm"),
        format_link("left"),
        format_link("right"),
        format_joint("hinge", "palm", "left", "prismatic", content=WIDE_LIMIT),
        format_joint("follower", "palm", "right", "prismatic", content=WIDE_LIMIT + mimic),
    ).replace('axis xyz="0 0 1"', 'axis xyz="0 1 0"')


def format_chain(link_count, mass):
    """Links 1 cm apart, fixed to the lever's tip, all on one line of text."""
    names = ["tip", *(f"frame_{index}" for index in range(link_count))]
    joints = [
        format_joint(f"to_{name}", parent, name, "fixed", xyz="0.01 0 0")
        for parent, name in itertools.pairwise(names)
    ]
    return format_lever(extra="".join(joints + [format_link(name, mass) for name in names[1:]])).replace(
        "\n", ""
    )


@pytest.mark.parametrize(
    "text",
    [
        format_lever("0 0 0.01"),
        format_lever(extra='<gazebo reference="rod"><sensor gz:type="sonar"/></gazebo>'),
        format_lever().replace(
            '<link name="tip">', '<link name="tip"><inertial><inertia ixz="1e-30"/></inertial>'
        ),
        format_lever(joint_content='<limit lower="0" upper="0" effort="0" velocity="0"/>').replace(
            "continuous", "revolute"
        ),
        format_lever()
        .replace('ixx="0.1" iyy="0.1"', 'ixx="0.01" iyy="0.01"')
        .replace(' rpy="0.3 0.2 0.1"', ""),
        "\n\n<?xml version='1.0'?>" + format_lever().replace("post", "world"),
    ],
    ids=[
        "short axis",
        "unbound prefix",
        "rounding noise",
        "zero limits",
        "triangle inequality",
        "world link",
    ],
)
def test_nonconforming_file_moves_as_the_conforming_one(write_urdf_task, text):
    assert run_task(write_urdf_task(text), 3, 1)["hinge_velocity"] == pytest.approx(
        3 / LEVER_INERTIA, rel=1e-4
    )


@pytest.mark.parametrize(("link_count", "mass"), [(140, 0), (40, 1)], ids=["140 frames", "40 links"])
def test_long_chain_on_one_line_keeps_its_geometry(write_urdf_task, link_count, mass):
    text = format_chain(link_count, mass)
    last_link = f"frame_{link_count - 1}"
    assert len(text) > 8191
    signals = run_task(write_urdf_task(text, links=[last_link]), 0, 0.02)
    assert signals[f"{last_link}_x"] == pytest.approx(1 + link_count / 100)


@pytest.mark.parametrize("joints", [{"follower": None}, {}], ids=["listed", "unlisted"])
def test_mimic_joint_follows_and_loads_its_leader(write_urdf_task, joints):
    path = write_urdf_task(
        format_gripper(), joints={"hinge": {"drive": "torque"}} | joints, links=["right"], physics_step_s=5e-4
    )
    assert run_task(path, 8, 0.25, rate_hz=4)["right_y"] == pytest.approx(-0.125, abs=5e-4)


def test_mimic_joint_starts_at_its_multiplier_and_offset_and_stays_there(write_urdf_task):
    gripper = format_gripper('<mimic joint="hinge" multiplier="2" offset="0.1"/>')
    signals = run_task(write_urdf_task(gripper, links=["right"], start={"hinge": 0.2}), 0, 0.5)
    assert (signals["hinge"], signals["right_y"]) == pytest.approx((0.2, 0.5), abs=1e-4)


@pytest.mark.parametrize("kind", ["planar", "floating"])
def test_body_on_a_planar_or_floating_joint_recoils(write_urdf_task, kind):
    text = format_urdf(
        format_link("table", content=format_collision('<sphere radius="0.1"/>')),
        format_joint("glide", "table", "sled", kind),
        format_link("sled", mass=2),
        format_joint("hinge", "sled", "slider", "prismatic", axis="1 0 0", content=WIDE_LIMIT),
        format_link("slider"),
    )
    path = write_urdf_task(text, joints={"hinge": {"drive": "torque"}}, links=["sled"], physics_step_s=5e-4)
    signals = run_task(path, 8, 0.25, rate_hz=4)
    expected_z = 0 if kind == "planar" else -9.81 * 0.25**2 / 2
    assert (signals["sled_x"], signals["sled_z"]) == pytest.approx((-0.125, expected_z), abs=1e-3)


@pytest.mark.parametrize("keys", [{"base": "free"}, {}])
def test_root_on_a_floating_joint_rests_on_the_ground(write_urdf_task, keys):
    text = format_puck().replace("footprint", "world").replace('"up" type="fixed"', '"up" type="floating"')
    assert run_task(write_urdf_task(text, **keys), 0, 0.2)["base_z"] == pytest.approx(0.5, abs=2e-3)


def test_free_base_is_lowered_onto_the_ground_in_its_start_orientation(write_urdf_task):
    path = write_urdf_task(format_puck(), base="free", links=["body"], start={"base_pitch": 0.3})
    signals = run_task(path, 0, 0.002, rate_hz=500)
    assert signals["body_z"] == pytest.approx(0.5 * math.cos(0.3) + math.sin(0.3), abs=2e-3)
    assert signals["body_pitch"] == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize(("self_collision", "is_blocked"), [(True, True), (False, False)])
def test_links_collide_with_each_other_only_on_request(write_urdf_task, self_collision, is_blocked):
    ball = '<sphere radius="0.1"/>'
    text = format_urdf(
        format_link("post", content=format_collision(ball) + format_collision(ball, xyz="0 1 0")),
        format_joint("hinge", "post", "rod"),
        format_link("rod", content=format_collision(ball)),
        format_joint("wrist", "rod", "hand", xyz="1 0 0"),
        format_link("hand", content=format_collision(ball)),
    )
    path = write_urdf_task(text, joints={"hinge": TORQUE_DRIVE, "wrist": None}, self_collision=self_collision)
    assert (run_task(path, 2, 2)["hinge"] == pytest.approx(math.pi / 2 - 0.2, abs=0.02)) == is_blocked


def test_branched_arm_moves_as_mujocos_own_reader_moves_it(write_urdf_task):
    text = format_urdf(
        format_link("post"),
        format_joint("hinge", "post", "upper", axis="0 1 0", xyz="0 0.1 1", rpy="0.2 0.3 0.4"),
        format_link("upper", mass=2, center="0.2 0 0.1").replace('ixy="0"', 'ixy="0.03"'),
        format_joint(
            "elbow", "upper", "lower", axis="0.6 0 0.8", xyz="0.4 0 0", content='<dynamics damping="0.3"/>'
        ),
        format_link("lower", center="0.1 0.2 0"),
        format_joint(
            "rail", "upper", "carriage", "prismatic", axis="1 0 0", rpy="0 0.2 1", content=WIDE_LIMIT
        ),
        format_link("carriage", mass=0.5),
    )
    model = mujoco.MjModel.from_xml_string(text)
    model.opt.timestep = 2e-4
    data = mujoco.MjData(model)
    data.joint("hinge").qfrc_applied = 1
    mujoco.mj_step(model, data, 2000)
    joints = {"hinge": TORQUE_DRIVE, "elbow": None, "rail": None}
    signals = run_task(write_urdf_task(text, joints=joints, physics_step_s=2e-4), 1, 0.4)
    assert np.abs(data.qpos).min() > 0.02
    assert [signals[name] for name in joints] == pytest.approx(
        [data.joint(name).qpos[0] for name in joints], abs=1e-3
    )


@pytest.mark.parametrize(
    ("reference", "location", "file_type"),
    [
        ("package://bot/meshes/part.STL", "bot/meshes/part.STL", "stl"),
        ("package://old_name/meshes/part.stl", "bot/meshes/part.stl", "stl_ascii"),
        ("package://other/part.dae", "other/part.dae", "dae"),
        ("package://part.obj", "bot/urdf/part.obj", "obj"),
        ("package://far/part.stl", "elsewhere/part.stl", "stl"),
        ("..\\meshes\\my part.stl", "bot/meshes/my part.stl", "stl"),
        ("file://{}/my%20part.stl", "my part.stl", "stl_ascii"),
    ],
)
def test_mesh_is_found_as_exporters_name_it(write_urdf_task, tmp_path, reference, location, file_type):
    (tmp_path / location).parent.mkdir(parents=True, exist_ok=True)
    TETRAHEDRON.export(tmp_path / location, file_type)
    text = format_puck(f'<mesh filename="{reference.format(tmp_path)}" scale="1 1 2"/>')
    path = write_urdf_task(
        text, "bot/urdf/robot.urdf", base="free", packages={"far": "elsewhere"}, links=["body"]
    )
    assert run_task(path, 0, 0.1)["body_z"] == pytest.approx(0.5, abs=5e-3)


def test_dae_mesh_is_scaled_by_its_unit(tmp_path):
    document = TETRAHEDRON.export(file_type="dae").decode()
    (tmp_path / "part.dae").write_text(
        document.replace("</asset>", '<unit name="inch" meter="0.0254"/></asset>', 1)
    )
    path = write_task(tmp_path, format_puck('<mesh filename="part.dae"/>'), base="free", links=["body"])
    assert run_task(path, 0, 0.1)["body_z"] == pytest.approx(0.25 * 0.0254, abs=2e-4)


def test_pybullet_names_what_it_approximates(tmp_path, caplog):
    joints = {"hinge": {"drive": "torque"}}
    registry.load_task(write_task(tmp_path, format_gripper(), joints=joints))
    assert not caplog.text
    registry.load_task(write_task(tmp_path, format_gripper(), joints=joints, engine="pybullet"))
    assert "approximates the mimic joints follower" in caplog.text
    assert "approximates the velocity limits of hinge" in caplog.text


def test_pybullet_rejects_more_links_than_it_can_hold(tmp_path):
    with pytest.raises(BadInput, match=r"at most 128 links, and robot\.urdf needs 132"):
        registry.load_task(write_task(tmp_path, format_chain(130, mass=1), engine="pybullet"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_lever().replace('"mount"', '"hinge"'), "2 joints are named 'hinge'"),
        (
            format_lever().replace('xyz="1 0 0"', 'xyz="0,35 0 0"'),
            "joint 'mount': origin xyz: .* got '0,35 0 0'",
        ),
        (format_lever().replace('"2"', '"2,5"'), "link 'rod': inertial/mass value: expected numbers"),
        (
            format_lever().replace('"2"', '"0"').replace("0.1", "0"),
            "'hinge' moves links that have no inertia",
        ),
        (format_lever().replace('ixx="0.1"', 'ixx="-0.1"'), "link 'rod': its inertia is negative"),
        (format_lever("0 0 0"), "joint 'hinge': its axis is zero"),
        (format_lever().replace("continuous", "revolut"), "unknown type 'revolut' .did you mean 'revolute'"),
        (format_lever(extra=format_joint("back", "tip", "rod")), "link 'rod' is the child of both"),
        (format_lever(extra=format_link("a") + format_joint("self", "a", "a")), "joints form a loop"),
        (format_gripper('<mimic joint="thumb"/>'), "'follower' mimics 'thumb', which is not a movable joint"),
        (format_lever()[:-20], "not valid XML"),
        ('<?xml version="1.0" encoding="Shift_JIS"?>' + format_lever(), "save it as UTF-8"),
        (format_urdf("<a>" * 100_000 + "</a>" * 100_000), "it has no <link>"),
        (format_chain(600, mass=0), "its tree is 603 links deep, past the limit"),
        ('<robot xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:leg/></robot>', "expand it first"),
        (format_puck('<mesh filename="package://gone/a.stl"/>'), "cannot find package://gone/a.stl"),
    ],
    ids=lambda value: value if len(value) < 70 else "",
)
def test_invalid_file_is_named_in_the_error(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        registry.load_task(write_task(tmp_path, text))
