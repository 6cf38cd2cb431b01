description: QTRAN, a sum of utilities held to an unrestricted joint value
extends: _value
algorithm: marl_zoo.agents.value.qtran:Qtran
tuned:
  # With PyMARL's weights, the equality at the greedy action outweighs the rare optimum's pull.
  matrix_game:
    opt_weight: 0.3
    nopt_weight: 10
    max_grad_norm: 1_000
    lr: 4e-3
    batch_size: 32
    update_interval: 20
