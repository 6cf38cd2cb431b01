terrain: octagon
limit: 150
allies:
  - {unit: marine, count: 1, at: [13, 12]}
  - {unit: marine, count: 1, at: [19, 12]}
enemies:
  - {unit: zealot, count: 1, at: [16, 19]}
attack_move: [16, 12]
attack_move_spread: [3, 0]
