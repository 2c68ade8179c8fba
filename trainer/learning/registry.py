"""The learners by name. A learner is features x head x operator. This module imports no torch."""

from typing import Literal, NamedTuple

type FeaturesName = Literal["mlp", "residual", "tiles", "dice"]
type OperatorName = Literal["bellman", "advantage", "persistent"]

DISCRETE_Q_HEAD = "discrete.DiscreteQHead"
SPLINE_HEAD = "naf_spline.SplineHead"
_DUELING_HEAD = "discrete.DuelingHead"


class LearnerSpec(NamedTuple):
    """`head` is `module.Class` under `networks/heads/`."""

    summary: str
    head: str
    operator: OperatorName = "bellman"
    features: FeaturesName = "mlp"

    @property
    def is_discrete(self) -> bool:
        """Whether the head chooses among levels."""
        return self.head.startswith("discrete.")


LEARNERS = {
    "naf": LearnerSpec("one quadratic advantage", "naf.NafHead"),
    "naf-spline": LearnerSpec("a quadratic spline for each action", SPLINE_HEAD, "advantage", "residual"),
    "naf-peaks": LearnerSpec("the maximum of quadratics with learned heights", "naf_peaks.PeaksHead"),
    "naf-quadratic-mean": LearnerSpec("the mean of quadratics: one peak", "naf_quadratic.QuadraticMeanHead"),
    "naf-quadratic-max": LearnerSpec("the maximum of quadratics that tie", "naf_quadratic.QuadraticMaxHead"),
    "naf-rbf-mean": LearnerSpec("the mean of radial basis functions", "naf_rbf.RbfMeanHead"),
    "naf-rbf-max": LearnerSpec("the maximum of radial basis functions that tie", "naf_rbf.RbfMaxHead"),
    "dqn": LearnerSpec("deep Q-learning", DISCRETE_Q_HEAD),
    "al": LearnerSpec("advantage learning", DISCRETE_Q_HEAD, "advantage"),
    "dueling": LearnerSpec("value and advantage streams", _DUELING_HEAD),
    "dal": LearnerSpec("dueling advantage learning", _DUELING_HEAD, "advantage"),
    "pdal": LearnerSpec("persistent dueling advantage learning", _DUELING_HEAD, "persistent"),
    "tile-q": LearnerSpec("Q-learning on tile coding", DISCRETE_Q_HEAD, features="tiles"),
    "tile-al": LearnerSpec("advantage learning on tile coding", DISCRETE_Q_HEAD, "advantage", "tiles"),
    "random": LearnerSpec("the baseline: uniformly random actions", "naf.NafHead", features="dice"),
}
