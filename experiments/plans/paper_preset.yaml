# All four agents get att_maddpg's `paper` preset, so that only critics and sharing differ.
label: Without the tuned recipe
seeds: 5
preset: paper
agents:
  - att_maddpg
  - {label: maddpg, agent: att_maddpg, hyperparams: {critic: dense}}
  - {label: ps_maddpg, agent: att_maddpg, hyperparams: {critic: dense, sharing: v2}}
  - khead_maddpg
  - wcmp
envs: [packet_routing_small, packet_routing_large]
