# One recipe and one output head, so that only the attention and its entity embeddings differ.
# The steps are the paper's.
label: S2RL's main claim
seeds: 3
n_timesteps: 5_000_000
agents:
  - qmix
  - {label: dense attention, agent: s2rl_qmix, hyperparams: {aux_weight: 0}}
  - s2rl_qmix
  - attack_closest
  - random
envs: [smac_sim_6h_vs_8z]
