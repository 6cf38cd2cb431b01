description: Multi-agent PPO, with a shared actor and a critic of the state (Yu et al., 2022)
extends: _ppo
paper:
  "smac*":
    critic_input: both
