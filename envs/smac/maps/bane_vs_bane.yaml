terrain: octagon
limit: 200
allies:
  - {unit: baneling, count: 4, at: [16, 8]}
  - {unit: zergling, count: 20, at: [16, 11]}
enemies:
  - {unit: baneling, count: 4, at: [16, 24]}
  - {unit: zergling, count: 20, at: [16, 21]}
attack_move: [16, 8]
