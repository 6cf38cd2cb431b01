description: Independent Q-learning
extends: _value
algorithm: marl_zoo.agents.value.q_learning:QLearning
both:
  mixer: independent
