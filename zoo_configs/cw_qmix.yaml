description: Centrally weighted QMIX
extends: _weighted_qmix
both:
  weighting: central
paper: &battles
  "smac*":
    alpha: 0.75
tuned: *battles
