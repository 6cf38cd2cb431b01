terrain: band
limit: 120
allies:
  - {unit: stalker, count: 2, at: [9, 16]}
  - {unit: zealot, count: 3, at: [9, 16]}
enemies:
  - {unit: stalker, count: 2, at: [23, 16]}
  - {unit: zealot, count: 3, at: [23, 16]}
attack_move: [9, 16]
enemy_types: [zealot, stalker]
