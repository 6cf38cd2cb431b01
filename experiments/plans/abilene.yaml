# The three files are not part of this repository: see docs/results.md.
label: Abilene's measured traffic
seeds: 3
agents: [att_maddpg, maddpg, ps_maddpg, khead_maddpg, wcmp, static_lp, previous_lp]
envs:
  - label: Abilene, week 2
    env: packet_routing
    env_kwargs:
      topology: ../abilene/topology.csv
      traffic: ../abilene/week1.csv.gz
      test_traffic: ../abilene/week2.csv.gz
