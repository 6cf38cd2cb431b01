description: Duplex duelling value mixing
extends: _value
algorithm: marl_zoo.agents.value.q_learning:QLearning
both:
  mixer: qplex
