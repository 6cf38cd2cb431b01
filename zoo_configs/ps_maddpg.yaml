description: MADDPG with shared parameters; sharing=v0, v1 or v2 (Chu and Ye, 2017)
extends: maddpg
both:
  sharing: v2
