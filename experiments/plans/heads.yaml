label: The number of heads
seeds: 5
agents:
  - {label: K = 2, agent: att_maddpg, hyperparams: {heads: 2}}
  - {label: K = 4, agent: att_maddpg, hyperparams: {heads: 4}}
  - {label: K = 8, agent: att_maddpg, hyperparams: {heads: 8}}
  - {label: K = 12, agent: att_maddpg, hyperparams: {heads: 12}}
  - {label: K = 16, agent: att_maddpg, hyperparams: {heads: 16}}
envs: [packet_routing_small, packet_routing_large]
