description: Centrally weighted QMIX
extends: _value
algorithm: marl_zoo.agents.value.weighted_qmix:WeightedQmix
both:
  weighting: central
