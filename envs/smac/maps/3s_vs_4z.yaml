terrain: open
limit: 200
allies:
  - {unit: stalker, count: 3, at: [9, 16]}
enemies:
  - {unit: zealot, count: 4, at: [23, 16]}
attack_move: [9, 16]
