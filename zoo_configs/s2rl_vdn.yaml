description: S2RL's dense and sparse entity attention, with VDN
extends: vdn
algorithm: marl_zoo.agents.value.s2rl.algorithm:S2rl
