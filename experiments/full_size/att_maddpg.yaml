# The slides' table 2 and figures 5 to 8: every K on every task, without the tuned recipe.
# They give no number of steps or seeds.
label: ATT-MADDPG, at the paper's size
seeds: 10
preset: paper
n_timesteps: 1_000_000
agents:
  - {label: K = 2, agent: att_maddpg, hyperparams: {heads: 2}}
  - {label: K = 4, agent: att_maddpg, hyperparams: {heads: 4}}
  - {label: K = 8, agent: att_maddpg, hyperparams: {heads: 8}}
  - {label: K = 12, agent: att_maddpg, hyperparams: {heads: 12}}
  - {label: K = 16, agent: att_maddpg, hyperparams: {heads: 16}}
  - {label: maddpg, agent: att_maddpg, hyperparams: {critic: dense}}
  - {label: ps_maddpg, agent: att_maddpg, hyperparams: {critic: dense, sharing: v2}}
  - khead_maddpg
  - wcmp
  - greedy_pursuit
envs: [packet_routing_small, packet_routing_large, cooperative_navigation, predator_prey]
