# What the MADDPG family shares. Every tuned setting is here, so all four agents get the same.
algorithm: marl_zoo.agents.maddpg.algorithm:Maddpg

tuned:
  "*":
    n_timesteps: 400_000
    num_envs: 32
    batch_size: 256
    buffer_size: 200_000
    learning_starts: 4_000
    updates_per_step: 0.0625
    gamma: 0.9
    tau: 0.02
    actor_lr: 1e-3
    critic_lr: 3e-3
    anneal_lr: true
    noise: 0.7
    final_noise: 0.3
    current_teammates: true
    action_features: true
    normalise_observations: true
    normalise_rewards: true
    shaped_reward: true
  "packet_routing*":
    n_timesteps: 48_000
    batch_size: 128
    buffer_size: 8_000
    learning_starts: 1_000
    updates_per_step: 0.125
    gamma: 0
    critic_layers: [32, 32]
    logit_penalty: 1e-5
    noise: 0.5
    final_noise: 0.2
