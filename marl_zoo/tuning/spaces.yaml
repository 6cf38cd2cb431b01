# What `tune` searches by default, by the class of an agent's hyperparameters or one it extends.
marl_zoo.agents.maddpg.config.MaddpgConfig:
  actor_lr: {low: 1e-4, high: 1e-2, log: true}
  critic_lr: {low: 3e-4, high: 2e-2, log: true}
  tau: {low: 2e-3, high: 0.1, log: true}
  noise: {low: 0.1, high: 1.2}
  logit_penalty: {low: 1e-6, high: 1e-2, log: true}
marl_zoo.agents.value.config.ValueConfig:
  lr: {low: 1e-4, high: 5e-3, log: true}
  td_lambda: {low: 0, high: 0.9}
  target_interval: {low: 20, high: 400, log: true}
  epsilon_steps: {low: 10_000, high: 300_000, log: true}
marl_zoo.agents.value.s2rl.config.S2rlConfig:
  aux_weight: {low: 0.1, high: 3, log: true}
marl_zoo.agents.ppo.config.PPOConfig:
  lr: {low: 1e-4, high: 1e-2, log: true}
  entropy_weight: {low: 1e-4, high: 0.05, log: true}
  clip_range: {low: 0.1, high: 0.4}
  gae_lambda: {low: 0.7, high: 1}
  epochs: {low: 2, high: 8}
marl_zoo.agents.sb3.algorithms.PPOConfig:
  lr: {low: 5e-5, high: 5e-3, log: true}
  ent_coef: {low: 1e-5, high: 0.05, log: true}
  clip_range: {low: 0.1, high: 0.4}
  gae_lambda: {low: 0.7, high: 1}
marl_zoo.agents.sb3.algorithms.SACConfig:
  lr: {low: 5e-5, high: 5e-3, log: true}
  tau: {low: 2e-3, high: 0.1, log: true}
