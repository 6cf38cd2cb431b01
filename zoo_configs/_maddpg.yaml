# What the MADDPG family shares. Every tuned setting is here, so all four agents get the same.
# The paper preset is MaddpgConfig's defaults, unless an agent's own file says otherwise.
algorithm: marl_zoo.agents.maddpg.algorithm:Maddpg

tuned:
  "*":
    n_timesteps: 640_000
    num_envs: 64
    batch_size: 256
    buffer_size: 200_000
    learning_starts: 4_000
    updates_per_step: 0.015625
    critic_layers: [128, 64, 16]
    gamma: 0.9
    n_step: 5
    tau: 0.05
    actor_lr: 2e-3
    critic_lr: 3e-3
    final_lr_share: 0.02
    noise: 0.7
    final_noise: 0.3
    agent_identity: true
    current_teammates: true
    action_features: true
    normalise_observations: true
    normalise_rewards: true
    shaped_reward: true

  matrix_game: &settled
    keep: last
  two_step_game: *settled

  "packet_routing*":
    n_timesteps: 40_000
    num_envs: 16
    batch_size: 64
    buffer_size: 3_000
    learning_starts: 1_000
    updates_per_step: 0.125
    critic_layers: [32, 32]
    # A split barely affects later steps.
    gamma: 0
    n_step: 1
    actor_lr: 3e-4
    actor_warmup: 0.3
    logit_penalty: 1e-4
    noise: 1.0
    # The environment already frees both of units and of the level of load.
    normalise_observations: false
    normalise_rewards: false
    # Critics read the busiest links alone, so their size does not grow with the network.
    critic_observations: false
    top_features: 8
    neutral_action: intended
    team_critic: true

  # Two routers need none of those aids: each has its own critic, as in the papers.
  packet_routing_small:
    n_timesteps: 32_000
    batch_size: 128
    actor_lr: 1e-3
    actor_warmup: 0
    logit_penalty: 1e-5
    noise: 0.5
    final_noise: 0.2
    normalise_observations: true
    top_features: null
    neutral_action: even
    team_critic: false

# The same updates for each step, from more environments at once.
tuned_on_cuda:
  "packet_routing*":
    num_envs: 64
  cooperative_navigation: &wide
    num_envs: 256
  predator_prey: *wide
