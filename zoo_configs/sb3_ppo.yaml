description: Stable-baselines3's PPO, playing the whole team as one agent (centralised)
algorithm: marl_zoo.agents.sb3.algorithms:PPO

# `paper` is stable-baselines3's defaults.
tuned:
  "*":
    n_timesteps: 3_000_000
    num_envs: 128
    n_steps: 32
    batch_size: 1024
    n_epochs: 4
    net_arch: [128, 128]
    lr: 2e-3
    lr_decay: true
    ent_coef: 0.01
    log_std_init: -1.0
    normalize: true
    shaped_reward: true
  "packet_routing*":
    n_timesteps: 1_000_000
    n_steps: 16
    batch_size: 512
    gamma: 0.3
    gae_lambda: 0.5
    ent_coef: 0.0
  packet_routing_small:
    n_timesteps: 400_000
    net_arch: [64, 64]
  cooperative_navigation:
    gamma: 0.85
    gae_lambda: 0.6
  predator_prey:
    gamma: 0.95
    gae_lambda: 0.8
  matrix_game: &tiny
    keep: last
    n_timesteps: 50_000
    n_steps: 4
    batch_size: 128
  two_step_game: *tiny
  # Steps are dear in the real game and in external environments: take few, and reuse them more.
  "smac_[!s]*": &real_game
    num_envs: 8
    n_steps: 256
    n_epochs: 10
    lr: 1e-3
    eval_episodes: 32
  "smac_so_*": *real_game
  "*:*":
    n_timesteps: 200_000
    num_envs: 16
    batch_size: 128
    n_epochs: 6
    gae_lambda: 0.8
    eval_episodes: 32
  "mpe2*:*":
    gamma: 0.9
