terrain: band
limit: 70
allies:
  - {unit: marine, count: 5, at: [9, 16]}
enemies:
  - {unit: marine, count: 6, at: [23, 16]}
attack_move: [9, 16]
