# What all value-based agents share. Settings that are not named here have PyMARL's values,
# which are the defaults in agents/value/config.py.

# PyMARL (Samvelyan et al., 2019), with the per-map settings of Luo et al. (2022).
paper:
  "*":
    n_timesteps: 2_000_000
    eval_interval: 10_000
    eval_episodes: 32
  "smac*_3s5z_vs_3s6z": &long
    n_timesteps: 5_000_000
    epsilon_steps: 500_000
  "smac*_6h_vs_8z": &long_with_adam
    <<: *long
    optimizer: adam
    optimizer_eps: 1e-8
  "smac*_corridor": *long_with_adam
  "smac*_5s10z": *long_with_adam
  # These games show where a method settles; an early policy may hit the optimum by luck.
  matrix_game: &solvable
    keep: last
    n_timesteps: 20_000
    eval_interval: 1_000
    epsilon_end: 1.0
  two_step_game: *solvable
  stag_hunt:
    n_timesteps: 1_000_000
    eval_episodes: 16

tuned:
  # For environments that we know nothing of, and that may be slow to step.
  "*":
    n_timesteps: 1_000_000
    num_envs: 8
    shaped_reward: true
    encoder_layers: 2
    skip_connection: true
    normalise_inputs: true
    normalise_values: true
    aimed_actions: true
    skip_dead_agents: true
    optimizer: adam
    lr: 1e-3
    lr_decay: true
    td_lambda: 0.6
    epsilon_steps: 100_000
    batch_size: 16
    buffer_episodes: 1_000
    target_interval: 20
    update_interval: 2
  "smac_*":
    n_timesteps: 2_000_000
    normalise_values: false
    update_unit: steps
    update_interval: 64
    target_interval: 50
  "smac_sim*":
    n_timesteps: 5_000_000
    num_envs: 128
    epsilon_end: 0.03
    lr: 2e-3
    update_interval: 256
    target_interval: 20
  smac_sim_3m:
    n_timesteps: 800_000
    eval_episodes: 256
    update_interval: 128
  smac_sim_2s3z:
    n_timesteps: 800_000
  smac_sim_3s5z:
    n_timesteps: 2_000_000
  smac_sim_3s_vs_5z:
    n_timesteps: 3_500_000
    update_interval: 384
  # The paper's longer exploration of the super-hard maps.
  smac_sim_6h_vs_8z: &super_hard
    epsilon_steps: 500_000
  smac_sim_corridor: *super_hard
  smac_sim_3s5z_vs_3s6z: *super_hard
  smac_sim_5s10z: *super_hard
  cooperative_navigation: &particles
    n_timesteps: 3_000_000
    num_envs: 512
    gamma: 0.85
    gap_increase: 0.8
    recurrent: false
    hidden_size: 128
    epsilon_end: 0.1
    epsilon_steps: 1_000_000
    lr: 4e-3
    batch_size: 64
    buffer_episodes: 2_000
    target_interval: 5
    update_unit: steps
    update_interval: 512
  predator_prey:
    <<: *particles
    gamma: 0.95
  stag_hunt:
    n_timesteps: 500_000
    num_envs: 64
    recurrent: false
    normalise_inputs: false
    normalise_values: false
    epsilon_steps: 200_000
    batch_size: 8
    update_unit: steps
    update_interval: 256
  matrix_game: &small
    keep: last
    n_timesteps: 25_600
    num_envs: 128
    recurrent: false
    hidden_size: 32
    encoder_layers: 1
    normalise_inputs: false
    normalise_values: false
    epsilon_end: 1.0
    td_lambda: 0.0
    lr: 1e-2
    batch_size: 128
    buffer_episodes: 20_000
    target_interval: 10
    update_unit: steps
    update_interval: 128
  two_step_game:
    <<: *small
    lr: 5e-3
    update_interval: 64

# The same updates for each step, from more environments at once.
tuned_on_cuda:
  "smac_sim*":
    num_envs: 512
