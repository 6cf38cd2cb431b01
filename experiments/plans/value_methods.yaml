label: All ten value methods
seeds: 3
n_timesteps: 3_500_000
agents:
  [iql, vdn, qmix, qtran, qplex, cw_qmix, ow_qmix, s2rl_vdn, s2rl_qmix, s2rl_qplex,
   attack_closest, random]
envs: [smac_sim_3s_vs_5z]
