"""Value-based agents: IQL, VDN, QMIX, QTRAN, QPLEX, Weighted QMIX and S2RL."""
