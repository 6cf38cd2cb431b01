terrain: open
limit: 250
allies:
  - {unit: stalker, count: 3, at: [9, 16]}
enemies:
  - {unit: zealot, count: 5, at: [23, 16]}
attack_move: [9, 16]
