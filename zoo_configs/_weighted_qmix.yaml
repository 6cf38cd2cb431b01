# What cw_qmix and ow_qmix share.
extends: _value
algorithm: marl_zoo.agents.value.weighted_qmix:WeightedQmix
tuned:
  "*":
    critic_size: 64
  matrix_game:
    alpha: 0.02
