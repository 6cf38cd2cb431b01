description: Optimistically weighted QMIX
extends: _weighted_qmix
both:
  weighting: optimistic
paper: &battles
  "smac*":
    alpha: 0.5
tuned: *battles
