terrain: band
limit: 150
allies:
  - {unit: marine, count: 25, at: [9, 16]}
enemies:
  - {unit: marine, count: 25, at: [23, 16]}
attack_move: [9, 16]
