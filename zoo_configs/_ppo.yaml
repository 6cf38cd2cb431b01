# What mappo and ippo share.
algorithm: marl_zoo.agents.ppo.algorithm:PPO

# Yu et al. (2022), from the defaults and launch scripts of their code.
paper:
  "*":
    n_timesteps: 10_000_000
    num_envs: 8
    rollout_length: 400
    epochs: 15
    minibatches: 1
    lr: 5e-4
    clip_values: true
    initial_std: 1.0
    layer_norm: true
    recurrent: true
    chunk_length: 10
  cooperative_navigation:
    n_timesteps: 20_000_000
    num_envs: 128
    rollout_length: 25
    chunk_length: 5 # their 10 does not divide the rollout
    epochs: 10
    lr: 7e-4
    activation: tanh

tuned:
  "*":
    n_timesteps: 3_000_000
    num_envs: 128
    rollout_length: 32
    lr: 2e-3
    lr_decay: true
    max_grad_norm: 1.0
    shaped_reward: true
  "packet_routing*":
    n_timesteps: 1_000_000
    rollout_length: 8
    gamma: 0.5
    entropy_weight: 0.0
