description: Stable-baselines3's PPO, playing the whole team as one agent (centralised)
algorithm: marl_zoo.agents.sb3.algorithms:PPO

# `paper` is stable-baselines3's defaults.
tuned:
  "*":
    n_timesteps: 2_000_000
    num_envs: 128
    n_steps: 32
    batch_size: 1024
    n_epochs: 4
    lr: 2e-3
    lr_decay: true
    normalize: true
    shaped_reward: true
    log_std_init: -1.0
  "packet_routing*":
    n_timesteps: 1_000_000
    n_steps: 16
    batch_size: 512
    gamma: 0.5
