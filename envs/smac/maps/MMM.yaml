terrain: band
limit: 150
allies:
  - {unit: marine, count: 7, at: [9, 16]}
  - {unit: marauder, count: 2, at: [9, 16]}
  - {unit: medivac, count: 1, at: [9, 16]}
enemies:
  - {unit: marine, count: 7, at: [23, 16]}
  - {unit: marauder, count: 2, at: [23, 16]}
  - {unit: medivac, count: 1, at: [23, 16]}
attack_move: [9, 16]
