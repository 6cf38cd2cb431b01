paper:
  "*":
    n_timesteps: 2_000_000
tuned:
  "*":
    num_envs: 32
    shaped_reward: true
    normalise_inputs: true
    aimed_actions: true
    skip_dead_agents: true
    optimizer: adam
    lr: 1e-3
    td_lambda: 0.6
    batch_size: 16
    buffer_episodes: 2_000
    target_interval: 50
    update_unit: steps
    update_interval: 128
