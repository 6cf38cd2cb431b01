label: Seventeen agents
seeds: 3
agents: [att_maddpg, maddpg, ps_maddpg, khead_maddpg, wcmp, static_lp, previous_lp]
envs: [packet_routing_xlarge]
