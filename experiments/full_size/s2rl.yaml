# The paper's figure 5. `paper` sets its steps, exploration and optimiser for each map.
# Without StarCraft II, add: --envs smac_sim_6h_vs_8z smac_sim_3s5z_vs_3s6z smac_sim_5s10z
label: S2RL's ablation, at the paper's size
seeds: 5
preset: paper
agents:
  - vdn
  - qmix
  - qplex
  - {label: dense VDN, agent: s2rl_vdn, hyperparams: {aux_weight: 0}}
  - {label: dense QMIX, agent: s2rl_qmix, hyperparams: {aux_weight: 0}}
  - {label: dense QPLEX, agent: s2rl_qplex, hyperparams: {aux_weight: 0}}
  - s2rl_vdn
  - s2rl_qmix
  - s2rl_qplex
envs: [smac_6h_vs_8z, smac_3s5z_vs_3s6z, smac_5s10z]
