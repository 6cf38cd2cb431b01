description: Duplex duelling value mixing
extends: _value
algorithm: marl_zoo.agents.value.q_learning:QLearning
paper:
  "*":
    mixer: qplex
  matrix_game:
    n_timesteps: 210_000
    qplex_heads: 10
    qplex_head_layers: 3
tuned:
  "*":
    mixer: qplex
  # At these worlds' higher learning rates, the plain mixer diverges or stalls.
  "smac_sim*": &floored
    mixer: floored_qplex
  cooperative_navigation: *floored
  predator_prey: *floored
  # Both agents must switch to the optimum at once, which takes many small, noisy updates.
  matrix_game:
    qplex_heads: 10
    qplex_head_layers: 3
    hypernet_size: 32
    batch_size: 16
    update_interval: 24
    lr_decay: false
