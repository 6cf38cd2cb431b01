terrain: band
limit: 150
allies:
  - {unit: stalker, count: 3, at: [9, 16]}
  - {unit: zealot, count: 5, at: [9, 16]}
enemies:
  - {unit: stalker, count: 3, at: [23, 16]}
  - {unit: zealot, count: 5, at: [23, 16]}
attack_move: [9, 16]
enemy_types: [zealot, stalker]
