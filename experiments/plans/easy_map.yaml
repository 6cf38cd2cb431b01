# The steps are the paper's. The claim holds if qmix keeps up with s2rl_qmix.
label: S2RL on an easy map
seeds: 3
n_timesteps: 2_000_000
agents: [qmix, s2rl_qmix, attack_closest, random]
envs: [smac_sim_3s5z]
