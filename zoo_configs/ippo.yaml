description: Independent PPO, whose critic sees only the agent's own observation (de Witt et al., 2020)
extends: _ppo
both:
  critic_input: observation
