description: S2RL's dense and sparse entity attention, with QMIX
extends: qmix
algorithm: marl_zoo.agents.value.s2rl.algorithm:S2rl
