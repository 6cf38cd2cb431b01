terrain: band
limit: 120
allies:
  - {unit: marine, count: 8, at: [9, 16]}
enemies:
  - {unit: marine, count: 9, at: [23, 16]}
attack_move: [9, 16]
