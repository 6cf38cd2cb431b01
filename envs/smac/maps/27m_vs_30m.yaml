terrain: band
limit: 180
allies:
  - {unit: marine, count: 27, at: [9, 16]}
enemies:
  - {unit: marine, count: 30, at: [23, 16]}
attack_move: [9, 16]
