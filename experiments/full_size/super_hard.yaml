# The paper's figures 3 and 4, on its four super-hard maps.
# Without StarCraft II, name the same maps with --envs, as smac_sim_corridor and so on.
label: The super-hard maps, at the paper's size
seeds: 5
preset: paper
agents: [iql, vdn, qmix, qtran, qplex, cw_qmix, ow_qmix, s2rl_vdn, s2rl_qmix, s2rl_qplex]
envs: [smac_corridor, smac_3s5z_vs_3s6z, smac_5s10z, smac_6h_vs_8z]
