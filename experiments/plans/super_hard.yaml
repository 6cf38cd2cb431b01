# s2rl_qmix has the highest mean win rate in value_methods.yaml. The steps are what three
# core-hours allow on a slow processor.
label: The other super-hard maps
seeds: 1
n_timesteps: 1_200_000
agents: [s2rl_qmix, attack_closest, random]
envs: [smac_sim_corridor, smac_sim_3s5z_vs_3s6z, smac_sim_5s10z]
