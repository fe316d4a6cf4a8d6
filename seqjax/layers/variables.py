"""What a model holds besides its parameters."""

from flax import nnx


class Hyperparameter(nnx.Variable):
    """A number that is traced but not trained: runs that differ in it share a compilation."""


class Frozen(nnx.Variable):
    """Weights that are saved with the parameters, but not trained."""


class FractionDone(nnx.Variable):
    """The train step sets it to the share of training that is done."""
