# python -m marl_zoo.compare --config marl_zoo/pretrained/retrain.yaml --out zoo
# python -m marl_zoo.pretrained.publish zoo/runs/*/*/seed0
label: The pretrained models
seeds: [0]
agents:
  [att_maddpg, maddpg, ps_maddpg, khead_maddpg, mappo, ippo, qmix, vdn, iql, qplex, qtran,
   ow_qmix, cw_qmix, s2rl_qmix, s2rl_vdn, s2rl_qplex]
envs:
  - {env: packet_routing_small}
  - {env: packet_routing_large, only: [att_maddpg, maddpg, ps_maddpg, khead_maddpg, mappo]}
  - {env: packet_routing_xlarge, only: [att_maddpg]}
  - {env: packet_routing_abilene, only: [att_maddpg]}
  - {env: predator_prey, only: [att_maddpg, maddpg, ps_maddpg, khead_maddpg]}
  - {env: cooperative_navigation}
  - env: smac_sim_3m
    only: [mappo, ippo, qmix, vdn, iql, qplex, qtran, ow_qmix, cw_qmix, s2rl_qmix, s2rl_vdn, s2rl_qplex]
  - env: smac_sim_2s3z
    only: [qmix, vdn, iql, qplex, qtran, ow_qmix, cw_qmix, s2rl_qmix, s2rl_vdn, s2rl_qplex]
  - {env: smac_sim_3s5z, only: [qmix, qplex, s2rl_qmix]}
  - {env: smac_sim_3s_vs_5z, only: [qmix, vdn, qplex, s2rl_qmix, s2rl_vdn, s2rl_qplex]}
  - {env: smac_sim_6h_vs_8z, only: [s2rl_qmix]}
  - {env: smac_sim_corridor, only: [s2rl_qmix], n_timesteps: 1_200_000}
  - {env: smac_sim_3s5z_vs_3s6z, only: [s2rl_qmix], n_timesteps: 1_200_000}
  - {env: smac_sim_5s10z, only: [s2rl_qmix], n_timesteps: 1_200_000}
