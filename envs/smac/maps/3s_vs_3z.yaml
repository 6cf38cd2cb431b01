terrain: open
limit: 150
allies:
  - {unit: stalker, count: 3, at: [9, 16]}
enemies:
  - {unit: zealot, count: 3, at: [23, 16]}
attack_move: [9, 16]
