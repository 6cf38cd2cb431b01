description: Stable-baselines3's SAC, playing the whole team as one agent (centralised)
algorithm: marl_zoo.agents.sb3.algorithms:SAC

# `paper` is stable-baselines3's defaults.
tuned:
  "*":
    n_timesteps: 500_000
    num_envs: 16
    buffer_size: 200_000
    learning_starts: 2_000
    net_arch: [128, 128]
    lr: 1e-3
    lr_decay: true
    gamma: 0.95
    tau: 0.01
    initial_ent_coef: 0.1
    normalize: true
    shaped_reward: true
  "packet_routing*":
    n_timesteps: 100_000
    buffer_size: 100_000
    gamma: 0.3
  cooperative_navigation:
    gamma: 0.85
  "*:*":
    n_timesteps: 200_000
    num_envs: 8
    eval_episodes: 32
