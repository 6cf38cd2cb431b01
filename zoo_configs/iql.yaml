description: Independent Q-learning, with no mixing
extends: _value
algorithm: marl_zoo.agents.value.q_learning:QLearning
both:
  mixer: independent
tuned:
  "*":
    # Each utility is the team's whole return, which goes on after the agent's death.
    skip_dead_agents: false
