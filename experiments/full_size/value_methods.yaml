# The paper's figures 3 and 4, on its easy and its hard map.
# Without StarCraft II, add: --envs smac_sim_3s5z smac_sim_3s_vs_5z
label: All ten value methods, at the paper's size
seeds: 5
preset: paper
agents: [iql, vdn, qmix, qtran, qplex, cw_qmix, ow_qmix, s2rl_vdn, s2rl_qmix, s2rl_qplex]
envs: [smac_3s5z, smac_3s_vs_5z]
