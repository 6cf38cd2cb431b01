description: MADDPG whose critics attend to the teammates' actions (Mao et al., 2019)
extends: _maddpg
both:
  critic: attention

paper:
  "*":
    actor_layers: [32, 32]
    critic_layers: [32, 32]
    actor_lr: 1e-3
    critic_lr: 1e-2
    tau: 1e-3
    batch_size: 128
    buffer_size: 100_000
    learning_starts: 128
    updates_per_step: 1
    n_timesteps: 100_000
