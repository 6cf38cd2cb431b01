terrain: arena
limit: 150
allies:
  - {unit: hydralisk, count: 6, at: [14.6, 9.49]}
enemies:
  - {unit: zealot, count: 8, at: [14.41, 16.76]}
attack_move: [14.6, 9.49]
