"""Each column with a mean of 0 and a standard deviation of 1."""

from jgcn.prediction.transform import Scaling

TRANSFORM = Scaling("standard", name="standard")
