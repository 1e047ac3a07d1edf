"""A small training run that compiles the kernels of fitting and hardening, and none of a check."""

from iceman_edge.simulation.vehicle import simulate
from iceman_edge.training.pipeline import train

if __name__ == "__main__":
    train(simulate(3), features="frame", trees=5).monitor().process(simulate(1, seed=1))
