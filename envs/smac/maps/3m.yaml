terrain: band
limit: 60
allies:
  - {unit: marine, count: 3, at: [9, 16]}
enemies:
  - {unit: marine, count: 3, at: [23, 16]}
attack_move: [9, 16]
