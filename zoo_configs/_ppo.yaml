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
    lr: 3e-3
    lr_decay: true
    max_grad_norm: 1.0
    shaped_reward: true
  # An action barely affects later steps, so looking far ahead only adds noise.
  "packet_routing*":
    n_timesteps: 1_000_000
    rollout_length: 8
    gamma: 0.3
    gae_lambda: 0.5
    entropy_weight: 0.0
    initial_std: 1.0
    epochs: 2
    lr: 4e-3
  packet_routing_small:
    n_timesteps: 400_000
  cooperative_navigation: &particles
    n_timesteps: 2_500_000
    gamma: 0.85
    gae_lambda: 0.6
    entropy_weight: 0.02
    lr: 5e-3
  predator_prey:
    <<: *particles
    gamma: 0.95
    gae_lambda: 0.8
  matrix_game: &tiny
    keep: last
    n_timesteps: 50_000
    rollout_length: 4
  two_step_game: *tiny
  stag_hunt:
    n_timesteps: 1_000_000
  "smac_sim*":
    n_timesteps: 5_000_000
    gae_lambda: 0.9
  smac_sim_3m:
    n_timesteps: 600_000
  # Steps are dear in the real game and in external environments: take few, and reuse them more.
  "smac_[!s]*": &real_game
    n_timesteps: 5_000_000
    num_envs: 8
    rollout_length: 200
    epochs: 10
    minibatches: 2
    lr: 1e-3
    eval_episodes: 32
  "smac_so_*": *real_game
  "*:*":
    n_timesteps: 200_000
    num_envs: 16
    epochs: 6
    gae_lambda: 0.8
    lr: 2e-3
    eval_episodes: 32
  "mpe2*:*":
    gamma: 0.9
    lr: 3e-3

# Rollouts of the same size, from more environments at once.
tuned_on_cuda:
  "smac_sim*": &wide
    num_envs: 256
    rollout_length: 16
  cooperative_navigation: *wide
  predator_prey: *wide
