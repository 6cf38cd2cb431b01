"""The baseline that every environment has."""

from marl_zoo.envs.base import Controller, TimeStep


class RandomBaseline(Controller):
    """Each agent takes a uniformly random available action."""

    centralised = False

    def step(self, now: TimeStep) -> TimeStep:
        after: TimeStep = self.env.step(self.env.sample_action())
        return after
