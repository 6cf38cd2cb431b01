label: ATT-MADDPG and its baselines
seeds: 5
agents: [att_maddpg, maddpg, ps_maddpg, khead_maddpg, wcmp, static_lp, previous_lp, greedy_pursuit]
envs: [packet_routing_small, packet_routing_large, cooperative_navigation, predator_prey]
