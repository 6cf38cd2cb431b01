description: S2RL's dense and sparse entity attention, with QPLEX
extends: qplex
algorithm: marl_zoo.agents.value.s2rl.algorithm:S2rl
