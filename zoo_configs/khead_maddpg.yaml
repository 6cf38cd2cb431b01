description: ATT-MADDPG's ablation, with its heads averaged and no attention (Mao et al., 2019)
extends: att_maddpg
both:
  critic: k_head
